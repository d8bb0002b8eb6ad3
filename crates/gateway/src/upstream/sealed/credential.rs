//! A secret that is read when a call is executed, and hidden from then on.

use std::path::PathBuf;

use toolgate_core::config::{Config, Secret};
use toolgate_core::redact::{Redactor, TokenGuard};

use crate::upstream::fault::Fault;

/// A sealed tool's secret, which is read anew for each call.
pub(crate) struct ToolCredential {
    secret: Secret,
    base: PathBuf,
    /// Its value at the start.
    pub first: String,
    redactor: Redactor,
}

impl ToolCredential {
    /// Fails if there is no value now, so that the operator hears of it at the start.
    pub(crate) fn new(secret: &Secret, config: &Config) -> anyhow::Result<Self> {
        let value = secret.read(&config.base, &config.redactor)?;
        Ok(Self { secret: secret.clone(), base: config.base.clone(), first: value, redactor: config.redactor.clone() })
    }

    /// A file that has gone fails the call: removing it is how a credential is withdrawn.
    /// The call keeps the `TokenGuard` until it ends, since the file may change many times meanwhile.
    pub(crate) async fn read(&self) -> Result<(String, Option<TokenGuard>), Fault> {
        if matches!(self.secret, Secret::Value(_)) {
            return Ok((self.first.clone(), None));
        }
        let (secret, base, redactor) = (self.secret.clone(), self.base.clone(), self.redactor.clone());
        let read = tokio::task::spawn_blocking(move || {
            let value = secret.read(&base, &redactor)?;
            let in_use =
                redactor.register_in_use(&secret.file(&base).unwrap_or(base).to_string_lossy(), [value.clone()]);
            Ok((value, Some(in_use)))
        })
        .await;
        read.unwrap_or_else(|error| Err(error.into())).map_err(|error| unusable(&error))
    }
}

/// The agent is not told where credentials are kept.
pub(crate) fn unusable(cause: &anyhow::Error) -> Fault {
    tracing::error!("a call was not made: {cause:#}");
    Fault::failed("has no usable credential, so nothing was sent. The gateway's log tells its operator why")
}
