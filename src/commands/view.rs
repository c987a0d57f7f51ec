use std::io::Write;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};
use clap::Args;
use tempfile::NamedTempFile;
use turnscope_app::{Audience, Pick, Workspace};
use turnscope_core::selection::Scope;
use turnscope_render::pages::{self, Page};
use turnscope_render::{RunView, ToPage};
use turnscope_server::viewer::{self, Viewer};

use super::serve::bind;
use crate::output::{Output, print};
use crate::selecting::Many;

/// See your runs in a browser. It listens on this machine only, and a reload shows new calls
#[derive(Args)]
#[command(after_help = "Example:\n  turnscope view")]
pub struct View {
    /// Exports, logs or folders of them [default: the coding agents' own folders]
    inputs: Vec<PathBuf>,

    /// A loopback address; port 0 takes a free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:0")]
    listen: SocketAddr,
    /// Only print the address
    #[arg(long)]
    no_open: bool,
    #[command(flatten)]
    many: Many,
}

impl View {
    pub fn run(self) -> Result<()> {
        ensure!(
            self.listen.ip().is_loopback(),
            "`view` shows your logs, so it listens on loopback only, such as 127.0.0.1:5153"
        );
        let (workspace, scope) = self.many.open(&self.inputs, &Output::default())?;
        let viewer = Viewer::new(bind(&self.listen.to_string())?)?;
        let address = viewer.address()?;
        print(format!("Your runs are at {address} (Ctrl-C stops)\n").as_bytes())?;
        // Without a browser, the address above is enough.
        let _redirection = if self.no_open { None } else { open_privately(&address).ok() };
        let draw = move |run: Option<&str>| {
            draw(&workspace, run, &scope)
                .map_err(|error| Page::notice("Nothing to show", &format!("{error:#}")))
        };
        Ok(viewer.serve(Arc::new(draw))?)
    }
}

/// Any account can read a browser's arguments, so it is given a private file that leads on to the
/// secret address.
fn open_privately(address: &str) -> Result<NamedTempFile> {
    let mut file = tempfile::Builder::new().prefix("turnscope-").suffix(".html").tempfile()?;
    write!(file, r#"<!DOCTYPE html><meta http-equiv="refresh" content="0;url={address}">"#)?;
    open::that_detached(file.path())?;
    Ok(file)
}

fn draw(workspace: &Workspace, run: Option<&str>, scope: &Scope) -> Result<Page> {
    if let Some((logs, id)) = workspace.logs().zip(run) {
        return Ok(RunView::new(
            &logs
                .pick(&Pick::Id(id.into()), scope)?
                .report(workspace.audience, &workspace.rates)?
                .report,
        )
        .page());
    }
    let (overview, _) = workspace.overview(scope, &[])?;
    // Only logs have what a run's own page shows, and a label names no run.
    let has_run_pages = workspace.logs().is_some() && workspace.audience == Audience::Owner;
    Ok(pages::usage(&overview, None, has_run_pages.then_some(&viewer::run_address as _)))
}
