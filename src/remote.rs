//! The flag that names a server.

use clap::Args;
use turnscope_app::Service;

#[derive(Args)]
pub struct Server {
    /// Send the normalized request to this TurnScope service instead of running it here
    #[arg(long, value_name = "URL")]
    server: Option<String>,
}

impl Server {
    pub fn service(&self) -> Service<'_> {
        Service { origin: self.server.as_deref() }
    }
}
