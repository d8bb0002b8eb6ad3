//! The admin API as commands use it: that of the running gateway, or else the same routes in this process.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use axum::body::Body;
use bytes::Bytes;
use http::{Method, Request, StatusCode, header};
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use serde_json::Value;
use toolgate_console::{ACCOUNT_HEADER, Controls, Operator};
use toolgate_core::config::Config;
use toolgate_gateway::identity::tls::ListenerKind;
use toolgate_gateway::ledger::Ledger;
use toolgate_store::{InUse, Store, StoreLocation, is_in_use};

use super::Options;
use super::addresses::{self, Addresses};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const UNREACHABLE: &str = "the running gateway's admin listener cannot be reached";

/// Sends one request, a POST if it has a body, and gives the answer.
pub async fn request(options: &Options, path: &str, body: Option<Value>) -> Result<Value> {
    let config = Arc::new(usable_config(options)?);
    let state = config.state_dir()?;
    let request = json_request(path, body)?;
    // Opening the store would first wait a second for the lock, and a stop should not.
    let in_use = is_in_use(&state);
    let opened = if in_use { Err(InUse(state).into()) } else { Store::open(StoreLocation::of(&config)?).await };
    let store = match opened {
        Ok(store) => store,
        Err(error) if error.is::<InUse>() => return answer_of(over_http(request, &config).await.context(UNREACHABLE)?),
        Err(error) => return Err(error),
    };
    let answer = in_process(request, config, &store).await;
    store.close().await;
    store.ensure_written()?;
    answer_of(answer?)
}

/// A POST to the running gateway, for a caller that has found its lock held.
pub async fn tell_gateway(options: &Options, path: &str, body: Value) -> Result<Value> {
    answer_of(over_http(json_request(path, Some(body))?, &usable_config(options)?).await.context(UNREACHABLE)?)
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

fn answer_of((status, text): (StatusCode, Bytes)) -> Result<Value> {
    ensure!(status != StatusCode::MISDIRECTED_REQUEST, "the admin listener at the stored address is another project's");
    let answer: Value = serde_json::from_slice(&text).unwrap_or_default();
    match answer.get("error").and_then(Value::as_str) {
        _ if status.is_success() => Ok(answer),
        Some(message) => bail!("{message}"),
        None => bail!("{status}: {}", String::from_utf8_lossy(&text)),
    }
}

/// A stop must work while the config is broken, so only the keys that say where the gateway is are then read.
fn usable_config(options: &Options) -> Result<Config> {
    let file = options.config_file();
    let mut config = match options.load() {
        Ok(config) => config,
        Err(_) if options.state.is_some() && !file.exists() => Config::default(),
        Err(error) => {
            let has_state =
                |config: &Config| options.state.is_some() || config.state_dir().is_ok_and(|state| state.exists());
            let config = Config::locating(&file).ok().filter(|config| config.store.is_some() || has_state(config));
            eprintln!("{}", toolgate_core::text::visible(&format!("warning: {error:#}")));
            config.context("the gateway cannot be found: give its state folder with `--state`")?
        }
    };
    options.apply(&mut config)?;
    Ok(config)
}

async fn in_process(request: Request<String>, config: Arc<Config>, store: &Store) -> Result<(StatusCode, Bytes)> {
    let operator = Operator::with_token(Some(&account()), &config.redactor);
    let ledger = Ledger::open(store.clone(), &config).await?;
    let controls = Controls { ledger, config: Arc::new(move || config.clone()) };
    let mut request = request.map(Body::from);
    request.extensions_mut().insert(operator);
    let response = TowerToHyperService::new(toolgate_console::control_routes(controls)).call(request).await?;
    // What holds only in this process's memory is about to end with it.
    store.flush().await.context("the change could not be stored")?;
    Ok((response.status(), axum::body::to_bytes(response.into_body(), usize::MAX).await?))
}

async fn over_http(request: Request<String>, config: &Config) -> Result<(StatusCode, Bytes)> {
    let state = config.state_dir()?;
    let url = format!("{}{}", Addresses::read(&state)?.admin, request.uri());
    let client = addresses::client(&state, ListenerKind::Admin, REQUEST_TIMEOUT)?;
    let (parts, body) = request.into_parts();
    let request =
        client.request(parts.method, url).headers(parts.headers).bearer_auth(toolgate_console::token(config, &state)?);
    let response = request.header(ACCOUNT_HEADER, account().as_bytes()).body(body).send().await?;
    Ok((response.status(), response.bytes().await?))
}

/// Text as one segment of a path, or one value of a query.
pub fn escaped(text: &str) -> impl std::fmt::Display {
    percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC)
}
