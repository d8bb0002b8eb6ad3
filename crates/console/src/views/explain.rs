//! The routes that explain a recorded call's decision, or the one that a hypothetical call would get.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use http::StatusCode;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use toolgate_core::call::{CallId, Decision, DecisionKind, EventKind, JournalRecord};
use toolgate_core::config::FileError;
use toolgate_core::json;
use toolgate_store::{Filter, Query, Reader, Record};
use toolgate_workbench::Project;
use toolgate_workbench::explain::{self, Explanation, ReadLimit};
use toolgate_workbench::vector::{Case, Data, KnownNames, Start, Step};

use super::calls::{CallStatus, row};
use super::record::{BLOCK, deciding};
use super::{ApiError, ApiResult, Console, Operator};

/// How far from where its id points a call's records are looked for. The index passes over nearly all of it.
const BLOCKS_BEFORE: i64 = 16;
const BLOCKS_AFTER: i64 = 4096;
const MAX_PAGES: usize = 8;

pub(super) async fn call(State(console): State<Arc<Console>>, operator: Operator, Path(id): Path<String>) -> ApiResult {
    let message = format!("The journal has no call `{}`.", console.gate.redactor().excerpt(&id));
    let unknown = || ApiError(StatusCode::NOT_FOUND, message.clone());
    let call: CallId = id.parse().map_err(|_| unknown())?;
    console.note_read(&operator, format!("call {call}")).await;
    let reader = console.store().reader();
    let broken = |error| console.broken(error);
    let (records, end) = records_of(call, reader).await.map_err(broken)?;
    let (mut requested, mut course, mut named) = (None, CallStatus::default(), Vec::new());
    for record in records.iter().rev() {
        course.add(record);
        match record {
            JournalRecord::Requested(request) => requested = Some(request),
            JournalRecord::Decided(decided) => named.extend(deciding(decided)),
            _ => {}
        }
    }
    let requested = requested.ok_or_else(unknown)?;

    let project = console.project().await.map_err(broken)?;
    let seqs = requested.seq..end;
    let reach = ReadLimit { records: BLOCKS_AFTER * BLOCK, pages: MAX_PAGES };
    let mut explanation = explain::journalled_in(&project, reader, call, seqs, Some(reach)).await.map_err(broken)?;
    // A browser would round their numbers, so arguments and results go to it as text.
    let mut result = None;
    if let Some(recorded) = &mut explanation.recorded {
        recorded.arguments = None;
        result = recorded.result.take();
    }
    let steps: Vec<_> = records.iter().map(step).collect();
    Ok(Json(json!({
        "call": row(requested, &course), "steps": steps, "resources": requested.about.resources,
        "arguments": requested.detail.given_arguments().map(json::Raw::as_str),
        "arguments_sha256": requested.detail.arguments_sha256,
        "result": result.as_ref().map(json::Raw::as_str),
        "policies": texts(&project, &explanation, &named), "explanation": explanation,
    })))
}

/// One line of the call's timeline.
fn step(record: &JournalRecord) -> Value {
    let (time, event, message, by, outcome) = match record {
        JournalRecord::Requested(it) => (it.time, EventKind::Requested, None, None, None),
        JournalRecord::Decided(it) => (it.time, it.detail.kind.into(), it.detail.message.clone(), None, None),
        JournalRecord::Executed(it) => (it.time, EventKind::Executed, None, None, Some(it.detail.outcome)),
        JournalRecord::Notice { notice: it, .. } => {
            (it.time, it.event, it.fields.string("message"), it.fields.string("by"), it.member("outcome"))
        }
    };
    json!({ "time": time, "event": event, "message": message, "by": by, "outcome": outcome })
}

/// The call's records, and the number after the last of them.
async fn records_of(call: CallId, reader: &Reader) -> anyhow::Result<(Vec<JournalRecord>, i64)> {
    let made = ulid::Ulid::from_string(&call.to_string())?.timestamp_ms();
    let near = place_of(Timestamp::from_millisecond(made.try_into()?).unwrap_or(Timestamp::MAX), reader).await?;
    let filter = Filter { call: Some(call.to_string()), ..Filter::default() };
    let mut query = Query { filter, ..Query::new(near - BLOCKS_BEFORE * BLOCK..near + BLOCKS_AFTER * BLOCK) };
    let ends_call = |record: &JournalRecord| match record {
        JournalRecord::Decided(decided) => decided.detail.kind == DecisionKind::Denied && decided.about.enforced,
        other => matches!(other, JournalRecord::Executed(_)),
    };
    let (mut found, mut end) = (Vec::new(), 0);
    for _ in 0..MAX_PAGES {
        let Some(records) = reader.page(&mut query).await? else { break };
        found.extend(records.iter().flat_map(Record::parse));
        end = records.last().map_or(end, |last| last.link.seq + 1);
        if found.iter().any(ends_call) {
            break;
        }
    }
    Ok((found, end))
}

/// Finds a record shortly before this time, by binary search.
async fn place_of(time: Timestamp, reader: &Reader) -> anyhow::Result<i64> {
    let Range { mut start, mut end } = reader.extent().await?.seqs;
    while end - start > BLOCKS_BEFORE * BLOCK {
        let middle = start.midpoint(end);
        let page = reader.page(&mut Query { limit: 1, ..Query::new(middle..end) }).await?.unwrap_or_default();
        let written = page.first().and_then(|record| serde_json::from_slice::<RecordTime>(&record.json).ok());
        *if written.is_some_and(|written| written.time < time) { &mut start } else { &mut end } = middle;
    }
    Ok(start)
}

/// The time of a journal record, parsed without its other members.
#[derive(Deserialize)]
struct RecordTime {
    time: Timestamp,
}

/// Each policy that the page names, as it is written.
fn texts<'a>(project: &'a Project, explanation: &Explanation, more: &[String]) -> BTreeMap<&'a str, Value> {
    let pairs = explanation.pairs.iter();
    let examined = pairs.flat_map(|it| [&it.permitted_by, &it.forbidden_by, &it.broken, &it.nearest_permits]).flatten();
    let named: BTreeSet<_> = examined.map(|it| &it.cited.policy).chain(&explanation.policies).chain(more).collect();
    let rules = project.rulebook.rules().iter().chain(project.rulebook.log_only());
    let texts = rules.filter(|rule| named.contains(&rule.id)).map(|rule| {
        let file = project.sources.policies.get(rule.file).map(|file| &file.name);
        (rule.id.as_str(), json!({ "text": rule.text(), "file": file, "line": rule.line }))
    });
    texts.collect()
}

/// A hypothetical call that an operator enters in the playground.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct PlaygroundRequest {
    agent: Option<String>,
    user: Option<String>,
    groups: Vec<String>,
    call: String,
    /// JSON or YAML, as is `run`.
    arguments: Option<String>,
    run: Option<String>,
    approved: bool,
}

/// Nothing is executed, recorded or spent.
pub(super) async fn playground(State(console): State<Arc<Console>>, Json(form): Json<PlaygroundRequest>) -> ApiResult {
    let project = console.project().await.map_err(|error| console.broken(error))?;
    let moved = console.clone();
    tokio::task::spawn_blocking(move || {
        let mut case = form.case(&project).map_err(|FileError { file, message, help, .. }| {
            let place = Some(file.display().to_string()).filter(|place| !place.is_empty());
            let parts: Vec<_> = [place, Some(message), help].into_iter().flatten().collect();
            ApiError(StatusCode::UNPROCESSABLE_ENTITY, parts.join(": "))
        })?;
        case.suppose_grants(project.rulebook.config(), &moved.gate.ledger().grants(), Timestamp::now());
        let explanation =
            explain::hypothetical(&project, &case, Timestamp::now()).map_err(|error| moved.broken(error))?;
        let (policies, vector) = (texts(&project, &explanation, &[]), explanation.as_vector(case));
        Ok(Json(json!({ "explanation": explanation, "policies": policies, "vector": vector })))
    })
    .await
    .map_err(|error| console.broken(error))?
}

impl PlaygroundRequest {
    fn case(self, project: &Project) -> Result<Case, FileError> {
        let run = self.run.map(|text| toolgate_core::config::yaml::parse::<Start>(&text, "the run".as_ref()));
        let mut case = Case {
            agent: self.agent.as_ref().map(Into::into),
            user: self.user.as_ref().map(Into::into),
            groups: Some(self.groups).filter(|groups| !groups.is_empty()),
            run: run.transpose()?.unwrap_or_default(),
            ..Case::default()
        };
        let arguments = self.arguments.map(|text| Data::parse(&text, "the arguments")).transpose()?;
        let step =
            Step { approved: self.approved, arguments, ..Step::new(self.call, json::Json::Null, Decision::Allow) };
        let names = KnownNames::of(&project.rulebook);
        let wrong_call = names.wrong_call(&Step { arguments: None, ..step.clone() }, "".as_ref());
        let fault = names.caller_faults(&case, "".as_ref()).into_iter().chain(wrong_call).next();
        case.steps = vec![step];
        fault.map_or(Ok(case), Err)
    }
}
