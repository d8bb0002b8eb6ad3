//! The admin API as commands use it: that of the running gateway, or else the same routes in this process.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use axum::body::Body;
use http::{Method, Request, header};
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use serde_json::Value;
use toolgate_console::{self, Controls, Operator};
use toolgate_core::config::Config;
use toolgate_gateway::identity::tls::ListenerKind;
use toolgate_gateway::ledger::Ledger;
use toolgate_store::{InUse, Store, StoreLocation, is_in_use};

use super::Options;
use super::addresses::{self, Addresses};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

/// Sends one request, a POST if it has a body, and gives the answer.
pub async fn request(options: &Options, path: &str, body: Option<Value>) -> anyhow::Result<Value> {
    let config = Arc::new(usable_config(options)?);
    let state = config.state_dir()?;
    let (request, account) = (json_request(path, body)?, account());
    // Opening the store would first wait a second for the lock, and a stop should not.
    let opened = if is_in_use(&state) {
        Err(InUse(state.clone()).into())
    } else {
        Store::open(StoreLocation::of(&config)?).await
    };
    let (status, text) = match opened {
        Ok(store) => {
            let answer = in_process(request, config, &store, &account).await;
            store.close().await;
            store.ensure_written()?;
            answer?
        }
        Err(error) if error.is::<InUse>() => over_http(request, &config, &account)
            .await
            .context("the running gateway's admin listener cannot be reached")?,
        Err(error) => return Err(error),
    };
    answer_of(status, text)
}

/// A POST to the running gateway, for a caller that has found its lock held.
pub async fn tell_gateway(options: &Options, path: &str, body: Value) -> anyhow::Result<Value> {
    let (status, text) = over_http(json_request(path, Some(body))?, &usable_config(options)?, &account())
        .await
        .context("the running gateway's admin listener cannot be reached")?;
    answer_of(status, text)
}

/// Who runs this command, by the word of its environment.
pub fn account() -> String {
    std::env::var("SUDO_USER")
        .or_else(|_| std::env::var("USER"))
        .unwrap_or_else(|_| format!("uid {}", rustix::process::getuid().as_raw()))
}

fn json_request(path: &str, body: Option<Value>) -> http::Result<Request<String>> {
    let method = if body.is_some() { Method::POST } else { Method::GET };
    let request = Request::builder().method(method).uri(path).header(header::CONTENT_TYPE, "application/json");
    request.body(body.map(|body| body.to_string()).unwrap_or_default())
}

fn answer_of(status: http::StatusCode, text: bytes::Bytes) -> anyhow::Result<Value> {
    ensure!(
        status != http::StatusCode::MISDIRECTED_REQUEST,
        "the admin listener at the stored address is another project's"
    );
    let answer: Value = serde_json::from_slice(&text).unwrap_or_default();
    if !status.is_success() {
        bail!(
            "{}",
            answer
                .get("error")
                .and_then(Value::as_str)
                .map_or_else(|| format!("{status}: {}", String::from_utf8_lossy(&text)), str::to_owned)
        );
    }
    Ok(answer)
}

/// A stop must work while the config is broken, so only the keys that say where the gateway is are then read.
fn usable_config(options: &Options) -> anyhow::Result<Config> {
    let file = options.config_file();
    let mut config = match options.load() {
        Ok(config) => config,
        Err(_) if options.state.is_some() && !file.exists() => Config::default(),
        Err(error) => {
            let config = Config::locating(&file).ok().filter(|config| {
                options.state.is_some()
                    || config.store.is_some()
                    || config.state_dir().is_ok_and(|state| state.exists())
            });
            eprintln!("{}", toolgate_core::text::visible(&format!("warning: {error:#}")));
            config.context("the gateway cannot be found: give its state folder with `--state`")?
        }
    };
    options.apply(&mut config)?;
    Ok(config)
}

async fn in_process(
    request: Request<String>,
    config: Arc<Config>,
    store: &Store,
    account: &str,
) -> anyhow::Result<(http::StatusCode, bytes::Bytes)> {
    let operator = Operator::with_token(Some(account), &config.redactor);
    let controls =
        Controls { ledger: Ledger::open(store.clone(), &config).await?, config: Arc::new(move || config.clone()) };
    let mut request = request.map(Body::from);
    request.extensions_mut().insert(operator);
    let response = TowerToHyperService::new(toolgate_console::control_routes(controls)).call(request).await?;
    // What holds only in this process's memory is about to end with it.
    store.flush().await.context("the change could not be stored")?;
    Ok((response.status(), axum::body::to_bytes(response.into_body(), usize::MAX).await?))
}

async fn over_http(
    request: Request<String>,
    config: &Config,
    account: &str,
) -> anyhow::Result<(http::StatusCode, bytes::Bytes)> {
    let state = config.state_dir()?;
    let url = format!("{}{}", Addresses::read(&state)?.admin, request.uri());
    let client = addresses::client(&state, ListenerKind::Admin, REQUEST_TIMEOUT)?;
    let (parts, body) = request.into_parts();
    let request =
        client.request(parts.method, url).headers(parts.headers).bearer_auth(toolgate_console::token(config, &state)?);
    let response = request.header(toolgate_console::ACCOUNT_HEADER, account.as_bytes()).body(body).send().await?;
    Ok((response.status(), response.bytes().await?))
}

/// Text as one segment of a path, or one value of a query.
pub fn escaped(text: &str) -> impl std::fmt::Display {
    percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC)
}
