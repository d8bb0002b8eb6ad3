//! A PostgreSQL database for one test, on the server that `.ci/postgres` starts.

use std::sync::atomic::{AtomicU32, Ordering};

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

fn execute(url: &str, statements: &str) -> Result<(), tokio_postgres::Error> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let (client, connection) = tokio_postgres::connect(url, tokio_postgres::NoTls).await?;
        tokio::spawn(connection);
        client.batch_execute(statements).await
    })
}
