//! Serves the user's own runs, to this machine's browser and to no website.

use std::io;
use std::net::TcpListener;
use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use turnscope_render::pages::Page;

use crate::failure::{Failure, with_fallbacks};
use crate::listen;
use crate::site::html;

/// Draws the page of the run with this id, or without one the usage page. An error is a page too.
pub type Draw = dyn Fn(Option<&str>) -> Result<Page, Page> + Send + Sync;

pub fn run_address(id: &str) -> String {
    form_urlencoded::Serializer::for_suffix("/run?".to_owned(), 5).append_pair("id", id).finish()
}

pub fn view(listener: TcpListener, draw: Arc<Draw>) -> io::Result<()> {
    let own = listener.local_addr()?;
    let hosts: Arc<[String]> = [own.to_string(), format!("localhost:{}", own.port())].into();
    let page = get(move |request| answer(request, hosts, draw));
    listen::until_stopped(listener, with_fallbacks(Router::new().route("/", page.clone()).route("/run", page)))
}

/// A website can reach this port by pointing its own name at it, but it cannot choose these headers.
fn is_own(headers: &HeaderMap, hosts: &[String]) -> bool {
    let names = |name, prefix| {
        headers.get(name).map(|value| {
            value
                .to_str()
                .ok()
                .and_then(|text| text.strip_prefix(prefix))
                .is_some_and(|host| hosts.iter().any(|own| own.eq_ignore_ascii_case(host)))
        })
    };
    names(header::HOST, "") == Some(true) && names(header::ORIGIN, "http://") != Some(false)
}

async fn answer(request: Request, hosts: Arc<[String]>, draw: Arc<Draw>) -> Result<Response, Failure> {
    if !is_own(request.headers(), &hosts) {
        return Err(Failure::new(
            StatusCode::FORBIDDEN,
            "foreign_origin",
            format!("open http://{}/ directly", hosts[0]),
        ));
    }
    let id = form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes())
        .find(|(name, _)| name == "id")
        .map(|(_, id)| id.into_owned());
    let (links, missing) = if id.is_some() {
        (vec![("/".into(), "All runs".into())], StatusCode::NOT_FOUND)
    } else {
        (Vec::new(), StatusCode::OK)
    };
    Ok(match tokio::task::spawn_blocking(move || draw(id.as_deref())).await? {
        Ok(page) => html(page.html(&links)),
        Err(notice) => (missing, html(notice.html(&links))).into_response(),
    })
}
