use anyhow::Context;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::Exit;
use crate::{api, example};

#[derive(clap::Args)]
pub struct Args {
    /// Serve HTTP at /mcp on this address, to anyone who reaches it, in place of standard input and output
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<String>,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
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
