//! Recording who reads the journal.

use std::sync::Arc;

use axum::extract::State;
use axum::routing::post;
use axum::{Json, Router};
use http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::json;
use toolgate_core::call::{EventKind, Notice};
use toolgate_core::redact::Redactor;
use toolgate_gateway::pipeline::Gate;
use toolgate_store::{Entry, Unavailable};

use super::{ApiError, ApiResult, Operator};

const MAX_TEXT_BYTES: usize = 2048;

/// A description of one read of the journal, which is itself recorded there.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct JournalRead {
    /// What reads, such as `audit export`.
    pub command: String,
    /// What it asks for.
    pub detail: String,
    /// The fault that it found in the journal.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub found: Option<String>,
}

impl JournalRead {
    pub fn notice(&self, operator: &Operator, redactor: &Redactor) -> Notice {
        let cut = |given: &str| redactor.prefix(given, MAX_TEXT_BYTES);
        let read =
            Self { command: cut(&self.command), detail: cut(&self.detail), found: self.found.as_deref().map(cut) };
        operator.act(None).notice(redactor, EventKind::JournalRead, &read)
    }
}

/// Returns once the record is on disk.
pub async fn record_read(gate: &Gate, operator: &Operator, read: JournalRead) -> Result<(), Unavailable> {
    let entry = Entry { notices: vec![read.notice(operator, gate.redactor())], durable: true, ..Entry::default() };
    gate.ledger().store().reserve().await?.write(entry).on_disk().await
}

pub(super) fn routes(gate: Arc<Gate>) -> Router {
    Router::new().route("/api/journal/reads", post(note_read)).with_state(gate)
}

async fn note_read(State(gate): State<Arc<Gate>>, operator: Operator, Json(read): Json<JournalRead>) -> ApiResult {
    let recorded = record_read(&gate, &operator, read).await;
    recorded.map_err(|error| ApiError(StatusCode::SERVICE_UNAVAILABLE, error.to_string()))?;
    Ok(Json(json!({ "recorded": true })))
}
