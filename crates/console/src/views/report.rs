//! Counts of calls by user, time and other keys. One request reads a bounded stretch, and says where to go on.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Query, State};
use http::StatusCode;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;
use toolgate_workbench::fleet::report::{GroupKey, count_groups};
use toolgate_workbench::fleet::{Journal, Selection};

use super::{ApiError, ApiResult, Console, Operator};

/// A page is at most one block, and about 512 kB.
const MAX_PAGES: usize = 256;

/// The query parameters of a report.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ReportQuery {
    agent: Option<String>,
    user: Option<String>,
    run: Option<String>,
    since: Option<Timestamp>,
    until: Option<Timestamp>,
    /// Keys with commas between them. By default, `user`.
    group_by: Option<String>,
    /// The `next` of an earlier answer.
    from: i64,
}

pub(super) async fn show(
    State(console): State<Arc<Console>>,
    operator: Operator,
    Query(query): Query<ReportQuery>,
) -> ApiResult {
    let ReportQuery { agent, user, run, since, until, group_by, from } = query;
    let bad_request = |message| ApiError(StatusCode::BAD_REQUEST, message);
    let keys = group_by.as_deref().unwrap_or("user").split(',').map(str::parse::<GroupKey>);
    let keys = keys.collect::<Result<Vec<_>, _>>().map_err(bad_request)?;
    let selection = Selection { agent, user, run, since, until };
    if !selection.is_ordered() {
        return Err(bad_request("`since` must be before `until`".to_owned()));
    }
    console.note_read(&operator, format!("report {}", json!(selection))).await;
    let journal = Journal::open(console.store().reader().clone()).await.map_err(|error| console.broken(error))?;
    let seqs = from.max(journal.seqs.start)..journal.seqs.end;
    count_groups(&journal, seqs, MAX_PAGES, &selection, &keys).await.map(Json).map_err(|error| console.broken(error))
}
