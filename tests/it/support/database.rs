//! A PostgreSQL database for one test, on the server that `.ci/postgres` starts.

use std::sync::atomic::{AtomicU32, Ordering};

use futures_util::TryStreamExt;
use tokio_postgres::{Client, Error};
use url::Url;

/// It is dropped with this value.
pub struct Database {
    pub url: String,
    name: String,
}

impl Database {
    /// Whether `TOOLGATE_TEST_STORE=postgres` asks for every gateway to run on PostgreSQL.
    pub fn is_default() -> bool {
        std::env::var("TOOLGATE_TEST_STORE").is_ok_and(|store| store == "postgres")
    }

    pub fn create() -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let name = format!("it_{}_{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        execute(&server_url(), &format!("CREATE DATABASE {name}")).unwrap();
        let mut url = Url::parse(&server_url()).unwrap();
        url.set_path(&name);
        Self { url: url.into(), name }
    }

    pub fn execute(&self, statements: &str) {
        execute(&self.url, statements).unwrap();
    }

    /// The rows of every table, with their bytes as they are stored.
    pub fn contents(&self) -> Vec<u8> {
        let dump = async |client: Client| {
            let mut bytes = Vec::new();
            for table in client.query("SELECT tablename FROM pg_tables WHERE schemaname = 'toolgate'", &[]).await? {
                let copy = format!("COPY toolgate.{} TO STDOUT (FORMAT binary)", table.get::<_, &str>(0));
                bytes.extend(client.copy_out(&copy).await?.try_collect::<Vec<_>>().await?.concat());
            }
            Ok(bytes)
        };
        with_client(&self.url, dump).unwrap()
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        // The server is removed after the tests, so this only saves disk space.
        let _ = execute(&server_url(), &format!("DROP DATABASE {} WITH (FORCE)", self.name));
    }
}

fn server_url() -> String {
    std::env::var("TOOLGATE_TEST_POSTGRES").expect("run this test through .ci/postgres")
}

fn execute(url: &str, statements: &str) -> Result<(), Error> {
    with_client(url, async |client| client.batch_execute(statements).await)
}

fn with_client<T>(url: &str, work: impl AsyncFnOnce(Client) -> Result<T, Error>) -> Result<T, Error> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let (client, connection) = tokio_postgres::connect(url, tokio_postgres::NoTls).await?;
        tokio::spawn(connection);
        work(client).await
    })
}
