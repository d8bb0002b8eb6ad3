//! Recording who reads the journal.

use axum::extract::State;
use axum::routing::post;
use axum::{Extension, Json, Router};
use http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use toolgate_core::call::{EventKind, Notice};
use toolgate_core::{redact, text};
use toolgate_store::{Entry, Store, Unavailable};

use super::{Fault, Operator};

const MAX_TEXT_BYTES: usize = 2048;

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Read {
    /// What reads, such as `audit export`.
    pub command: String,
    /// What it asks for.
    pub detail: String,
    /// The fault that it found in the journal.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub found: Option<String>,
}

impl Read {
    pub fn notice(&self, operator: &Operator) -> Notice {
        let cut = |given: &str| text::prefix(&redact::text(given), MAX_TEXT_BYTES).to_owned();
        let read =
            Self { command: cut(&self.command), detail: cut(&self.detail), found: self.found.as_deref().map(cut) };
        operator.act(None).notice(EventKind::JournalRead, &read)
    }
}

/// Returns once the record is on disk.
pub async fn record_read(store: &Store, operator: &Operator, read: Read) -> Result<(), Unavailable> {
    let entry = Entry { notices: vec![read.notice(operator)], durable: true, ..Entry::default() };
    store.reserve().await?.write(entry).on_disk().await
}

pub(super) fn routes(store: Store) -> Router {
    Router::new().route("/api/journal/reads", post(note_read)).with_state(store)
}

async fn note_read(
    State(store): State<Store>,
    Extension(operator): Extension<Operator>,
    Json(read): Json<Read>,
) -> Result<Json<Value>, Fault> {
    let recorded = record_read(&store, &operator, read).await;
    recorded.map_err(|error| Fault(StatusCode::SERVICE_UNAVAILABLE, error.to_string()))?;
    Ok(Json(json!({ "recorded": true })))
}
