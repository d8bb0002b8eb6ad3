use anyhow::Context;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use toolgate_gateway::api;

use super::Exit;
use crate::example;

#[derive(clap::Args)]
pub struct ExampleServerArgs {
    /// Serve HTTP at /mcp on this address, to anyone who reaches it, in place of standard input and output
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<String>,
    /// Serve nothing, and exit with 0 if a server is listening on this address: a container's health check
    #[arg(long, value_name = "ADDRESS", conflicts_with = "listen")]
    probe: Option<String>,
}

pub fn run(args: ExampleServerArgs) -> anyhow::Result<Exit> {
    if let Some(address) = &args.probe {
        let connected = std::net::TcpStream::connect(address);
        return Ok(connected.inspect_err(|error| eprintln!("{address}: {error}")).map_or(Exit::Found, |_| Exit::Fine));
    }
    super::block_on(async {
        match args.listen {
            None => example::serve(tokio::io::stdin(), tokio::io::stdout()).await?,
            Some(address) => {
                let listener =
                    TcpListener::bind(&address).await.with_context(|| format!("cannot listen on {address}"))?;
                eprintln!("listening on http://{}/mcp", listener.local_addr()?);
                api::listen(listener.into(), example::router(), CancellationToken::new())?.await;
            }
        }
        Ok(Exit::Fine)
    })
}
