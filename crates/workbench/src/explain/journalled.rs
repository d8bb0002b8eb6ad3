//! A call from the journal, judged again by today's rules in the run as it then stood.

use std::collections::HashMap;

use anyhow::Context;
use jiff::Timestamp;
use serde::Serialize;
use toolgate_core::call::{CallId, Code, Decision, Outcome};
use toolgate_core::json::Raw;
use toolgate_core::policy::state::{Moment, Origin};
use toolgate_core::policy::{Facts, Rulebook, Run, Simulator};
use toolgate_store::{Filter, Query, Reader};

use super::{Explanation, grounds};
use crate::Project;
use crate::recorded::Entry;

/// The most calls that can have been requested and not yet decided at one point of the journal.
const MAX_UNDECIDED: usize = 4096;

#[derive(Debug, Serialize)]
pub struct Recorded {
    pub call: CallId,
    pub time: Timestamp,
    pub run: String,
    pub server: String,
    pub tool: String,
    pub arguments: Option<Raw>,
    pub decision: Decision,
    pub code: Option<Code>,
    pub message: Option<String>,
    pub policies: Vec<String>,
    pub enforced: bool,
    pub outcome: Option<Outcome>,
}

/// How much of the journal is read for a run's earlier calls.
#[derive(Clone, Copy)]
pub struct Reach {
    pub records: i64,
    /// Those that the index cannot pass over.
    pub pages: usize,
}

pub async fn journalled(project: &Project, reader: &Reader, call: CallId) -> anyhow::Result<Explanation> {
    journalled_in(project, reader, call, reader.extent().await?.seqs, None).await
}

/// Explains a call whose own records are among `seqs`.
pub async fn journalled_in(
    project: &Project,
    reader: &Reader,
    call: CallId,
    seqs: std::ops::Range<i64>,
    reach: Option<Reach>,
) -> anyhow::Result<Explanation> {
    let rulebook = &project.rulebook;
    let mut entries = Vec::new();
    let query = Query { filter: Filter { call: Some(call.to_string()), ..Filter::default() }, ..Query::new(seqs) };
    each_entry(reader, query, |entry| entries.push(entry)).await?;
    let last = |events: &[&str]| entries.iter().rfind(|entry| events.contains(&entry.event.as_str()));
    let (requested, decided) = last(&["requested"])
        .zip(last(&["permitted", "denied", "held"]))
        .with_context(|| format!("the journal has no call {call}"))?;

    let shaped = decided.prepare(requested.shape(rulebook));
    let blank = Facts { run: &Run::default(), now: decided.time, approved: false };
    let hearings = shaped.judged().filter_map(|part| rulebook.hearing(part, &blank));
    let pairs: Vec<_> = hearings.flat_map(|hearing| hearing.pairs).collect();
    let reads = |path: &[&str]| pairs.iter().flat_map(|pair| &pair.rules).any(|rule| rule.reads.needs(path));
    let from = match reach.filter(|_| reads(&["run"])) {
        Some(reach) => earliest_within(reach, decided, reader).await?,
        None => 0,
    };
    let mut run = if reads(&["run"]) { run_before(decided, from, reader, rulebook).await? } else { Run::default() };
    rulebook.wake(&shaped.caller, &mut run, decided.time);
    let facts = Facts { run: &run, approved: decided.event == "permitted" && decided.approval.is_some(), ..blank };
    let verdict = rulebook.decide(&shaped, facts);

    let notes = [
        (decided.rulebook != rulebook.digest(), "The rules have changed since this call. The account is by today's."),
        (from > 0, "The run's oldest calls may be missing from this account. `toolgate explain` reads them all."),
        (shaped.lacks_precheck() && !decided.has_precheck_of(&shaped), "Today's precheck was not made for this call."),
        (shaped.is_repeat, "This call repeated an earlier one, and was given its outcome."),
        (requested.redacted, "A secret was taken out of the arguments before they were recorded."),
        (
            requested.arguments_sha256.is_some(),
            "The arguments were too large to record whole, so they cannot be judged again.",
        ),
        (reads(&["run", "seen"]), "Results are not recorded, so `context.run.seen` lacks what came from them."),
        (
            decided.code.is_some() && decided.code != verdict.code(),
            "Budgets, rates, stops and a server's state are not judged again: the record stands.",
        ),
    ];
    let recorded = Recorded {
        call,
        time: decided.time,
        run: decided.run.clone(),
        server: decided.server.clone(),
        tool: decided.tool.clone(),
        arguments: requested.arguments.clone(),
        decision: match (decided.event.as_str(), decided.code) {
            ("permitted", _) => Decision::Allow,
            ("held", _) | (_, Some(Code::ApprovalRequired)) => Decision::Hold,
            _ => Decision::Deny,
        },
        code: decided.code,
        message: decided.message.clone(),
        policies: decided.policies.clone(),
        enforced: decided.enforced,
        outcome: last(&["executed"]).and_then(|executed| executed.outcome),
    };
    let mut explanation = Explanation::new(project, &shaped, verdict, grounds::of(project, &shaped, &facts));
    explanation.notes.extend(notes.into_iter().filter(|(holds, _)| *holds).map(|(_, note)| note.to_owned()));
    Ok(Explanation { recorded: Some(recorded), ..explanation })
}

/// The record from which the run can be read within this reach, or 0 when all of it can.
async fn earliest_within(reach: Reach, decided: &Entry, reader: &Reader) -> anyhow::Result<i64> {
    let floor = decided.seq.saturating_sub(reach.records).max(0);
    let filter = Filter { run: Some(decided.run.clone()), ..Filter::default() };
    let mut query = Query { filter, backwards: true, ..Query::new(floor..decided.seq) };
    for _ in 0..reach.pages {
        if reader.page(&mut query).await?.is_none() {
            return Ok(floor);
        }
    }
    Ok(query.seqs.end)
}

/// Counts the run's earlier calls that went ahead. Its labels are those that the records say it took on.
async fn run_before(decided: &Entry, from: i64, reader: &Reader, rulebook: &Rulebook) -> anyhow::Result<Run> {
    let (mut world, mut undecided, mut labelled) = (Simulator::default(), HashMap::new(), Run::default());
    let filter = Filter { run: Some(decided.run.clone()), ..Filter::default() };
    each_entry(reader, Query { filter, ..Query::new(from..decided.seq) }, |entry| {
        labelled
            .label(&entry.labels, || Origin { action: format!("{}/{}", entry.server, entry.tool), call: entry.call });
        let moment = Moment { now: entry.time, call: entry.call, enforced: false };
        match entry.event.as_str() {
            "requested" if undecided.len() < MAX_UNDECIDED => drop(undecided.insert(entry.call, entry)),
            "run_ended" | "run_expired" => (world, labelled) = Default::default(),
            event @ ("permitted" | "denied") => {
                let Some(shaped) =
                    undecided.remove(&entry.call).map(|requested| entry.prepare(requested.shape(rulebook)))
                else {
                    return;
                };
                if event == "permitted" || !entry.enforced {
                    world.admit(rulebook, &shaped, false, moment);
                    world.settle(rulebook, &shaped, Some(&Raw::EMPTY_OBJECT), moment);
                } else if let Some(run) = world.runs.get_mut(&entry.run) {
                    rulebook.wake(&shaped.caller, run, entry.time);
                    run.last_call = Some(entry.time);
                }
            }
            _ => {}
        }
    })
    .await?;
    Ok(Run {
        labels: labelled.labels,
        origins: labelled.origins,
        ..world.runs.remove(&decided.run).unwrap_or_default()
    })
}

async fn each_entry(reader: &Reader, mut query: Query, mut take: impl FnMut(Entry)) -> anyhow::Result<()> {
    while let Some(records) = reader.page(&mut query).await? {
        for record in records {
            take(Entry::of(&record)?);
        }
    }
    Ok(())
}
