//! `toolgate migrate`.

use std::io::{Write, stdout};

use anyhow::ensure;
use toolgate_gateway::ledger::Ledger;
use toolgate_store::{Imported, Store, StoreLocation};

use super::{Exit, Format, Options, print_json, progress};

#[derive(clap::Args)]
pub struct MigrateArgs {
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub async fn run(args: MigrateArgs, options: &Options) -> anyhow::Result<Exit> {
    let config = options.load()?;
    ensure!(config.store.is_some(), "the config has no `store` to move to");
    let place = StoreLocation::of(&config)?;
    ensure!(place.has_file(), "there is no journal in {} to move", place.folder.display());
    let store = Store::open(&place).await?;
    let imported = async {
        // The ledger tells the store which rows belong together.
        let _ledger = Ledger::open(store.clone(), &config).await?;
        let mut show = progress::counting("moving records");
        store.import(&place.folder, |seq, last| show(seq as usize, last as usize)).await
    };
    let imported = imported.await;
    store.close().await;
    let imported @ Imported { records, state_rows } = imported?;
    match args.format {
        Format::Json => print_json(&imported)?,
        Format::Text => writeln!(stdout(), "moved {records} records and {state_rows} rows of state to PostgreSQL")?,
    }
    Ok(Exit::Fine)
}
