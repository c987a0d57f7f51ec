//! Runs an operation here or, when the user names one, on a server.

use std::time::Duration;

use anyhow::{Context, Result, bail};

use serde::Deserialize;

use turnscope_core::request::{Invalid, Operation};

use crate::http::{LONGEST_WAIT, agent};

/// Enough to outlast a stalled client, which the service drops after ten seconds.
const ATTEMPTS: u32 = 15;

/// Without an origin, operations run here.
#[derive(Clone, Copy)]
pub struct Service<'a> {
    pub origin: Option<&'a str>,
}

#[derive(Deserialize)]
struct Refusal {
    error: Invalid,
}

impl Service<'_> {
    pub fn run<O: Operation>(&self, request: &O) -> Result<O::Report> {
        self.run_with(request, &O::Parameters::default())
    }

    pub fn run_with<O: Operation>(
        &self,
        request: &O,
        parameters: &O::Parameters,
    ) -> Result<O::Report> {
        let Some(origin) = self.origin else { return Ok(request.run_with(parameters)?) };
        let query = Some(serde_urlencoded::to_string(parameters)?)
            .filter(|query| !query.is_empty())
            .map(|query| format!("?{query}"));
        let url = format!(
            "{}/api/v1/{}{}",
            origin.trim_end_matches('/'),
            O::ROUTE,
            query.unwrap_or_default()
        );
        let reply = post(&url, &serde_json::to_vec(request)?)
            .with_context(|| format!("--server {origin}"))?;
        serde_json::from_slice(&reply)
            .with_context(|| format!("{origin} did not answer with a TurnScope report"))
    }
}

fn post(url: &str, body: &[u8]) -> Result<Vec<u8>> {
    let agent = agent(url);
    let mut attempts = 1;
    loop {
        let mut response = agent.post(url).content_type("application/json").send(body)?;
        let status = response.status();
        let delay = response
            .headers()
            .get("retry-after")
            .and_then(|value| retry_delay(value.to_str().ok()?));
        let reply = response.body_mut().with_config().limit(256 << 20).read_to_vec()?;
        match (status.as_u16(), delay) {
            (200, _) => return Ok(reply),
            (429 | 503, Some(delay)) if attempts < ATTEMPTS && delay <= LONGEST_WAIT => {
                std::thread::sleep(delay)
            }
            _ => match serde_json::from_slice::<Refusal>(&reply) {
                Ok(Refusal { error }) => bail!("{status}: {error}"),
                Err(_) => {
                    bail!(
                        "it answered {status}; give the origin of a TurnScope service, such as \
                         http://127.0.0.1:5152"
                    )
                }
            },
        }
        attempts += 1;
    }
}

/// Retry-After holds seconds or a date.
fn retry_delay(header: &str) -> Option<Duration> {
    header.trim().parse().ok().map(Duration::from_secs).or_else(|| {
        let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(header).ok()?;
        Some(date.duration_since(jiff::Timestamp::now()).try_into().unwrap_or_default())
    })
}
