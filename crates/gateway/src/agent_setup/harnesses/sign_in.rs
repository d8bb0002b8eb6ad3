//! The file in which a harness keeps the user's sign-in.
//!
//! A provider may end a refresh token when it is used, so a renewal inside must reach this file at once. The new tokens
//! come from the provider's own answer: the agent could write another account's into its copy.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use jiff::Timestamp;
use serde_json::Value;

use crate::egress::SignInStore;

/// Where a harness's JSON file has each part of a sign-in, as JSON pointers.
#[derive(Clone, Copy)]
pub(super) struct SignInFile {
    pub name: &'static str,
    pub access_token: &'static str,
    pub refresh_token: &'static str,
    pub id_token: Option<&'static str>,
    /// In milliseconds since 1970.
    pub expires_at: Option<&'static str>,
    pub renewed_at: Option<&'static str>,
}

/// One user's file.
struct UserSignIn {
    file: SignInFile,
    path: PathBuf,
}

impl SignInFile {
    pub(super) fn tokens(&self, content: &Value) -> Vec<String> {
        let tokens = [self.access_token, self.refresh_token].into_iter().filter_map(|at| content.pointer(at)?.as_str());
        tokens.map(str::to_owned).collect()
    }

    pub(super) fn in_folder(self, folder: &Path) -> Arc<dyn SignInStore> {
        Arc::new(UserSignIn { file: self, path: folder.join(self.name) })
    }
}

impl UserSignIn {
    fn read(&self) -> anyhow::Result<Value> {
        Ok(serde_json::from_slice(&std::fs::read(&self.path)?)?)
    }

    fn update(&self, answer: &[u8]) -> anyhow::Result<()> {
        let (answer, mut content): (Value, _) = (serde_json::from_slice(answer)?, self.read()?);
        let token = |name: &str| answer.get(name).filter(|token| token.is_string()).cloned();
        let now = Timestamp::now();
        let lifetime = answer.get("expires_in").and_then(Value::as_i64);
        let end = lifetime.map(|seconds| now.as_millisecond().saturating_add(seconds.saturating_mul(1000)));
        let changes = [
            (Some(self.file.access_token), Some(token("access_token").context("the answer holds no token")?)),
            (Some(self.file.refresh_token), token("refresh_token")),
            (self.file.id_token, token("id_token")),
            (self.file.expires_at, end.map(Value::from)),
            (self.file.renewed_at, Some(now.to_string().into())),
        ];
        for (pointer, new) in changes {
            if let (Some(old), Some(new)) = (pointer.and_then(|pointer| content.pointer_mut(pointer)), new) {
                *old = new;
            }
        }
        let path = self.path.canonicalize()?;
        let draft = path.with_added_extension(format!("{:08x}", rand::random::<u32>()));
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(&draft)?;
        file.write_all(format!("{content:#}").as_bytes())?;
        file.sync_all()?;
        Ok(std::fs::rename(draft, path)?)
    }
}

impl SignInStore for UserSignIn {
    fn refresh_token(&self) -> Option<String> {
        Some(self.read().ok()?.pointer(self.file.refresh_token)?.as_str()?.to_owned())
    }

    fn save(&self, answer: &[u8]) {
        if let Err(error) = self.update(answer) {
            tracing::warn!("the renewed sign-in could not be saved in `{}`: {error:#}", self.path.display());
        }
    }
}
