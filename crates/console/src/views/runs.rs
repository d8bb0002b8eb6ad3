//! The runs that were active last. `/api/runs` visits every run, which is too much for a page that polls.

use std::collections::HashSet;
use std::sync::Arc;

use axum::Json;
use axum::extract::{self, State};
use futures_util::future::try_join_all;
use serde::Deserialize;
use serde_json::json;
use toolgate_core::call::{EventKind, JournalRecord};
use toolgate_store::{Filter, Query, Reader};

use super::record::BLOCK;
use super::{ApiResult, Console};

const LISTED: usize = 50;
/// With more runs than this, the end of the journal tells which were active last.
const MAX_VISITED: usize = 4096;
const MAX_PAGES: usize = 4;
const MAX_BLOCKS: i64 = 256;

/// The query parameters for listing the latest runs.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RunsQuery {
    agent: Option<String>,
}

pub(super) async fn latest(State(console): State<Arc<Console>>, whose: extract::Query<RunsQuery>) -> ApiResult {
    let (agent, ledger, config) = (whose.0.agent, console.gate.ledger(), console.gate.config());
    let kept = ledger.run_count();
    if kept <= MAX_VISITED {
        let (total, runs) = ledger.runs(&config, agent.as_deref(), None, LISTED).await?;
        return Ok(Json(json!({ "kept": kept, "whole": total == runs.len(), "runs": runs })));
    }
    let ids = last_in_journal(console.store().reader(), agent).await.map_err(|error| console.broken(error))?;
    let found = try_join_all(ids.iter().map(|id| ledger.run(&config, id))).await?;
    let runs: Vec<_> = found.into_iter().flatten().collect();
    Ok(Json(json!({ "kept": kept, "whole": false, "runs": runs })))
}

async fn last_in_journal(reader: &Reader, agent: Option<String>) -> anyhow::Result<Vec<String>> {
    let end = reader.extent().await?.seqs.end;
    let filter = Filter { agent, ..Filter::default() };
    let mut query = Query { backwards: true, filter, ..Query::new(end - MAX_BLOCKS * BLOCK..end) };
    let (mut ids, mut seen) = (Vec::new(), HashSet::new());
    for _ in 0..MAX_PAGES {
        let Some(records) = reader.page(&mut query).await? else { break };
        for record in records.iter().filter(|record| record.kind() == Some(EventKind::Requested)) {
            let Ok(JournalRecord::Requested(request)) = record.parse() else { continue };
            ids.extend(seen.insert(request.about.run.clone()).then_some(request.about.run));
            if ids.len() == LISTED {
                return Ok(ids);
            }
        }
    }
    Ok(ids)
}
