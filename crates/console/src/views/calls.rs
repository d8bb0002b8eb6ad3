//! Calls from the journal, the newest first. One request reads a bounded stretch, and says where to go on.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use axum::Json;
use axum::extract::{self, State};
use http::StatusCode;
use jiff::Timestamp;
use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use toolgate_core::call::{CallId, CallRecord, CallSummary, Code, EventKind, JournalRecord, Outcome, RequestRecord};
use toolgate_core::text::prefix;
use toolgate_store::{Filter, Query, Record};

use super::record::{BLOCK, ShownDecision, deciding, is_decision};
use super::{ApiError, ApiResult, Console, Operator};

/// A page is at most one block, and about 512 kB.
const MAX_PAGES: usize = 8;
/// The index lets a search by run or agent pass over blocks, but over no more than these.
const MAX_BLOCKS: i64 = 256;
const DEFAULT_LIMIT: usize = 50;
const MAX_LIMIT: usize = 500;
const MAX_SEARCH_BYTES: usize = 256;
const PREVIEW_BYTES: usize = 240;
const OUTCOME_TIME: std::time::Duration = std::time::Duration::from_secs(5 * 60);

/// The query parameters for searching the journal's calls.
#[derive(Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct CallsQuery {
    agent: Option<String>,
    user: Option<String>,
    since: Option<Timestamp>,
    until: Option<Timestamp>,
    run: Option<String>,
    server: Option<String>,
    tool: Option<String>,
    decision: Option<ShownDecision>,
    q: Option<String>,
    #[serde(skip_serializing)]
    before: Option<i64>,
    #[serde(skip_serializing)]
    after: Option<i64>,
    #[serde(skip_serializing)]
    limit: Option<usize>,
}

/// What happened to a call after it was requested: its decision, approval and outcome.
#[derive(Default, Serialize)]
pub(super) struct CallStatus {
    /// The record that `decision` is from.
    decided: Option<i64>,
    decision: Option<ShownDecision>,
    code: Option<Code>,
    policies: Vec<String>,
    approval: Option<CallId>,
    /// Whether its hold was left to the harness's own prompt.
    prompted: bool,
    labels: Vec<String>,
    outcome: Option<Outcome>,
    duration_ms: Option<f64>,
    #[serde(skip)]
    has_text: bool,
}

impl CallStatus {
    /// Takes in a record that is older than those before it.
    pub(crate) fn add(&mut self, record: &JournalRecord) {
        match record {
            JournalRecord::Requested(_) => {}
            JournalRecord::Decided(decided) => {
                if self.decision.is_none() {
                    (self.decided, self.decision) = (Some(decided.seq), Some(ShownDecision::of(decided)));
                    (self.code, self.policies) = (decided.detail.code, deciding(decided));
                }
                self.prompted |= !decided.detail.prompted.is_empty();
                self.approval = self.approval.or(decided.detail.approval);
                self.labels.extend_from_slice(&decided.detail.labels);
            }
            JournalRecord::Executed(CallRecord { detail, .. }) => {
                (self.outcome, self.duration_ms) = (Some(detail.outcome), detail.duration_ms);
                self.labels.extend_from_slice(&detail.labels);
            }
            JournalRecord::Notice { notice, .. } => self.labels.extend(notice.member::<Vec<String>>("labels")),
        }
    }
}

pub(super) fn row(RequestRecord { seq, time, about, detail }: &RequestRecord, status: &CallStatus) -> Value {
    let preview = |text: &str| {
        let start = prefix(text, PREVIEW_BYTES);
        format!("{start}{}", if start.len() < text.len() { "…" } else { "" })
    };
    let CallSummary { call, run, agent, user, server, tool, resources, .. } = about;
    json!({
        "seq": seq, "time": time, "call": call, "run": run, "agent": agent, "user": user, "task": detail.task,
        "server": server, "tool": tool, "effect": detail.effect,
        "address": detail.address, "token_id": detail.token_id, "course": status,
        "resource": resources.first().map(|resource| preview(resource)), "resources": resources.len(),
        "preview": detail.given_arguments().map(|arguments| preview(arguments.as_str())),
    })
}

/// Collects the calls that match a query from journal records, which it reads newest first.
struct CallCollector<'a> {
    search: &'a CallsQuery,
    text: Option<Regex>,
    /// The calls whose `requested` has not been reached.
    open: HashMap<CallId, CallStatus>,
    /// A call that waited for a person may be requested twice.
    done: HashSet<CallId>,
    calls: Vec<Value>,
    notices: Vec<Value>,
    damaged: usize,
    oldest: Option<Timestamp>,
}

impl CallCollector<'_> {
    fn take(&mut self, record: &Record) {
        let kind = record.kind();
        let is_step = is_decision(record) || matches!(kind, Some(EventKind::Requested | EventKind::Executed));
        if !is_step && self.search.run.is_none() && kind.is_some() {
            return;
        }
        let Ok(parsed) = record.parse() else {
            self.damaged += usize::from(is_step || kind.is_none());
            return;
        };
        let (time, about) = match &parsed {
            JournalRecord::Requested(CallRecord { time, about, .. })
            | JournalRecord::Decided(CallRecord { time, about, .. })
            | JournalRecord::Executed(CallRecord { time, about, .. }) => (time, about),
            JournalRecord::Notice { seq, notice } => {
                self.oldest = Some(notice.time);
                let text = |key| notice.fields.string(key);
                return self.notices.push(json!({
                    "seq": seq, "time": notice.time, "event": record.event(), "agent": text("agent").unwrap_or_default(),
                    "by": text("by"), "reason": text("reason"), "approval": text("approval"),
                }));
            }
        };
        self.oldest = Some(*time);
        let CallSummary { call, server, tool, .. } = about;
        let is = |wanted: &Option<String>, given: &String| wanted.as_ref().is_none_or(|wanted| wanted == given);
        if !is(&self.search.server, server) || !is(&self.search.tool, tool) || self.done.contains(call) {
            return;
        }
        if self.search.user.is_some() && self.search.user != about.user {
            return;
        }
        let mut status = self.open.remove(call).unwrap_or_default();
        status.add(&parsed);
        status.has_text = status.has_text || self.text.as_ref().is_none_or(|text| mentions(about, &parsed, text));
        let JournalRecord::Requested(request) = &parsed else {
            self.open.insert(*call, status);
            return;
        };
        let is_in_time = self.search.until.is_none_or(|until| request.time < until);
        if is_in_time && status.has_text && self.search.decision.is_none_or(|wanted| status.decision == Some(wanted)) {
            self.calls.push(row(request, &status));
        }
        self.done.insert(*call);
    }
}

fn mentions(about: &CallSummary, record: &JournalRecord, text: &Regex) -> bool {
    let matches = |value: &String| text.is_match(value);
    let matches_code = |code: Option<Code>| code.is_some_and(|code| text.is_match(code.as_str()));
    let is_in_detail = match record {
        JournalRecord::Requested(CallRecord { detail, .. }) => {
            detail.task.iter().chain(&detail.token_id).any(matches)
                || detail.address.is_some_and(|address| matches(&address.to_string()))
                || text.is_match(detail.arguments.as_str())
        }
        JournalRecord::Decided(CallRecord { detail, .. }) => {
            matches_code(detail.code)
                || detail.message.iter().chain(&detail.policies).chain(&detail.labels).any(matches)
        }
        JournalRecord::Executed(CallRecord { detail, .. }) => {
            matches_code(detail.code) || text.is_match(detail.outcome.as_str()) || detail.labels.iter().any(matches)
        }
        JournalRecord::Notice { .. } => false,
    };
    is_in_detail
        || [&about.run, &about.agent].into_iter().chain(&about.user).chain(&about.resources).any(matches)
        || matches(&about.call.to_string())
        || matches(&toolgate_core::call::action_name(&about.server, &about.tool))
}

pub(super) async fn list(
    State(console): State<Arc<Console>>,
    operator: Operator,
    extract::Query(search): extract::Query<CallsQuery>,
) -> ApiResult {
    if search.q.as_ref().is_some_and(|text| text.len() > MAX_SEARCH_BYTES) {
        return Err(ApiError(StatusCode::BAD_REQUEST, format!("A search can have at most {MAX_SEARCH_BYTES} bytes.")));
    }
    let text = search.q.as_ref().map(|text| RegexBuilder::new(&regex::escape(text)).case_insensitive(true).build());
    let text = text.transpose().map_err(|error| console.broken(error))?;
    let mut asked = json!(search);
    asked.as_object_mut().into_iter().for_each(|asked| asked.retain(|_, value| !value.is_null()));
    console.note_read(&operator, format!("calls {asked}")).await;

    let reader = console.store().reader();
    let stored = reader.extent().await.map_err(|error| console.broken(error))?.seqs;
    let end = search.before.unwrap_or(i64::MAX).min(stored.end);
    let start = search.after.map_or(0, |after| after.saturating_add(1)).max(stored.start);
    let floor = start.max(end.saturating_sub(MAX_BLOCKS * BLOCK));
    // A call that was made just before `until` has its outcome after that.
    let until = search.until.and_then(|until| until.checked_add(OUTCOME_TIME).ok());
    let filter = Filter {
        run: search.run.clone(),
        agent: search.agent.clone(),
        since: search.since,
        until,
        ..Filter::default()
    };
    let mut query = Query { backwards: true, filter, ..Query::new(floor..end) };
    let limit = search.limit.unwrap_or(DEFAULT_LIMIT).clamp(1, MAX_LIMIT);
    let (open, done, calls, notices) = Default::default();
    let mut found = CallCollector { search: &search, text, open, done, calls, notices, damaged: 0, oldest: None };
    let mut reached = end;
    'pages: for _ in 0..MAX_PAGES {
        let Some(records) = reader.page(&mut query).await.map_err(|error| console.broken(error))? else {
            reached = floor;
            break;
        };
        for record in &records {
            found.take(record);
            if found.calls.len() + found.notices.len() >= limit {
                reached = record.link.seq;
                break 'pages;
            }
        }
        // A decision is read again with the request before it, or a filter would miss that call.
        reached = records.last().filter(|last| is_decision(last)).map_or(query.seqs.end, |last| last.link.seq + 1);
    }
    Ok(Json(json!({
        "calls": found.calls, "notices": found.notices, "later": found.open, "damaged": found.damaged,
        "head": end.saturating_sub(1), "next": (reached > start).then_some(reached), "searched_to": found.oldest,
    })))
}
