//! One pass over the journal, into bounded tables.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Serialize;
use toolgate_core::call::{
    About, Code, Decision, DecisionKind, DecisionRecord, Effect, JournalRecord, Outcome, RequestRecord,
};

use super::trend::Trend;
use crate::fleet::approvals::Approvals;
use crate::fleet::journal::{Reading, Selection};
use crate::fleet::labels::{Held, RunLabels};
use crate::fleet::tally::{Example, Tally, ToolNames, agent_of, clip};

pub(super) const MAX_USERS: usize = 10;

/// Each call is in one of `allowed`, `would_deny`, `denied` and `held`. One that was held and then decided is in two.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct Counts {
    pub calls: u64,
    pub allowed: u64,
    /// Not allowed by the rules, and run all the same in log-only mode.
    pub would_deny: u64,
    pub denied: u64,
    pub held: u64,
    /// The writes that went ahead.
    pub writes: u64,
    pub last_used: Option<Timestamp>,
}

impl Counts {
    fn of(request: &RequestRecord, decision: &DecisionRecord) -> Self {
        let is_first = decision.seq == request.seq + 1;
        let waits = decision.detail.kind == DecisionKind::Held || decision.detail.code == Some(Code::ApprovalRequired);
        let mut counts = Self { calls: is_first.into(), last_used: Some(request.time), ..Self::default() };
        *match decision.decision() {
            Decision::Allow => &mut counts.allowed,
            _ if !decision.about.enforced => &mut counts.would_deny,
            Decision::Hold if waits => &mut counts.held,
            _ => &mut counts.denied,
        } = 1;
        counts.writes =
            u64::from(decision.went_ahead() && request.detail.effect.is_some_and(|effect| effect != Effect::Read));
        counts
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.calls += other.calls;
        self.allowed += other.allowed;
        self.would_deny += other.would_deny;
        self.denied += other.denied;
        self.held += other.held;
        self.writes += other.writes;
        self.last_used = self.last_used.max(other.last_used);
    }
}

#[derive(Default)]
pub(super) struct Agent {
    pub counts: Counts,
    pub owner: Option<String>,
    /// At most one more than `MAX_USERS`.
    pub users: BTreeSet<String>,
}

#[derive(Default)]
pub(super) struct Tool {
    pub counts: Counts,
    pub effect: Option<Effect>,
    pub failed: u64,
}

pub(super) struct Denials {
    pub counts: Counts,
    pub example: Example,
    pub message: String,
}

pub(super) struct RiskyRun {
    pub agent: String,
    pub user: Option<String>,
    /// Its first selected record with both labels.
    pub since: Timestamp,
    /// What it did from then on.
    pub counts: Counts,
}

/// The server and the tool.
type ToolName = (String, String);
/// The code, and the policies behind it.
type Cause = (Option<Code>, Vec<String>);

pub(super) struct Counter<'a> {
    pub selection: &'a Selection,
    pub totals: Counts,
    pub first: Option<Timestamp>,
    pub trend: Trend,
    pub names: ToolNames,
    pub agents: Tally<String, Agent>,
    pub tools: Tally<ToolName, Tool>,
    pub calls: Tally<(String, ToolName), Counts>,
    pub causes: Tally<Cause, Denials>,
    pub denials: Tally<(String, ToolName, Cause), Denials>,
    pub risky_runs: Tally<String, RiskyRun>,
    /// Operators name policies, so these two need no limit.
    pub permits: BTreeMap<String, u64>,
    pub log_only: BTreeMap<(String, Decision), (u64, Example)>,
    pub approvals: Approvals,
    pub labels: RunLabels,
}

impl<'a> Counter<'a> {
    pub fn new(selection: &'a Selection) -> Self {
        Self {
            selection,
            totals: Counts::default(),
            first: None,
            trend: Trend::default(),
            names: ToolNames::default(),
            agents: Tally::default(),
            tools: Tally::default(),
            calls: Tally::default(),
            causes: Tally::default(),
            denials: Tally::default(),
            risky_runs: Tally::default(),
            permits: BTreeMap::new(),
            log_only: BTreeMap::new(),
            approvals: Approvals::default(),
            labels: RunLabels::default(),
        }
    }

    fn is_risky(&self, run: &str) -> bool {
        self.labels.of(run) == Held { sensitive: true, untrusted: true }
    }

    fn risky_run(&mut self, about: &About, agent: &str, since: Timestamp) -> Option<&mut RiskyRun> {
        let user = || about.user.as_deref().map(clip);
        let new = || RiskyRun { agent: agent.to_owned(), user: user(), since, counts: Counts::default() };
        self.is_risky(&about.run).then(|| self.risky_runs.row(clip(&about.run), new))?
    }
}

impl Reading for Counter<'_> {
    fn decided(&mut self, request: &RequestRecord, decision: &DecisionRecord) {
        let was_risky = self.is_risky(&request.about.run);
        self.labels.add(&decision.about.run, &decision.detail.labels);
        if !self.selection.holds(request) {
            return;
        }
        let (counts, agent, tool) = (Counts::of(request, decision), agent_of(request), self.names.of(request));
        self.totals.add(&counts);
        self.first = Some(self.first.map_or(request.time, |first| first.min(request.time)));
        self.trend.add(request.time, &counts);
        self.approvals.decided(request, decision);
        if let Some(run) = self.risky_run(&request.about, &agent, request.time).filter(|_| was_risky) {
            run.counts.add(&counts);
        }
        if let Some(row) = self.agents.row(agent.clone(), Agent::default) {
            row.counts.add(&counts);
            // The recorded owner is that of the first agent in a chain.
            if request.detail.owner.is_some()
                && request.detail.caller.as_ref().is_none_or(|caller| caller.chain.is_empty())
            {
                row.owner.clone_from(&request.detail.owner);
            }
            let has_room = row.users.len() <= MAX_USERS;
            row.users.extend(request.about.user.as_deref().filter(|_| has_room).map(clip));
        }
        if let Some(row) = self.tools.row(tool.clone(), Tool::default) {
            row.counts.add(&counts);
            row.effect = row.effect.max(request.detail.effect);
        }
        self.calls.row((agent.clone(), tool.clone()), Counts::default).into_iter().for_each(|row| row.add(&counts));
        for foreseen in &decision.detail.log_only {
            let row = self.log_only.entry((foreseen.policy.clone(), foreseen.decision));
            row.or_insert_with(|| (0, Example::of(request))).0 += 1;
        }
        if counts.allowed > 0 {
            decision.detail.policies.iter().for_each(|policy| *self.permits.entry(policy.clone()).or_default() += 1);
            return;
        }
        let counts = Counts { calls: 1, ..counts };
        let message = || clip(decision.detail.message.as_deref().unwrap_or_default());
        let new = || Denials { counts: Counts::default(), example: Example::of(request), message: message() };
        let cause = |code: Option<Code>| {
            let is_by_policy =
                !matches!(code, Some(Code::NoPermit | Code::WritesOff | Code::RateLimited | Code::WarmingUp));
            (code, if is_by_policy { decision.detail.policies.clone() } else { Vec::new() })
        };
        // Lifting the weightiest cause would only show the next, so each counts.
        let mut codes: Vec<_> = decision.codes().collect();
        codes.extend(codes.is_empty().then_some(Code::ApprovalRequired));
        for code in codes.iter().copied().collect::<BTreeSet<_>>() {
            self.causes.row(cause(Some(code)), new).into_iter().for_each(|row| row.counts.add(&counts));
        }
        let weightiest = codes.iter().find(|code| **code == Code::Forbidden).or(codes.first()).copied();
        let new = || {
            let own = decision.detail.causes.iter().find(|cause| Some(cause.code) == weightiest);
            Denials { message: own.map_or_else(message, |cause| clip(&cause.message)), ..new() }
        };
        self.denials.row((agent, tool, cause(weightiest)), new).into_iter().for_each(|row| row.counts.add(&counts));
    }

    fn other(&mut self, record: &JournalRecord) {
        self.labels.follow(record);
        self.approvals.other(record);
        let JournalRecord::Executed(executed) = record else { return };
        if !self.selection.holds(executed) {
            return;
        }
        let about = &executed.about;
        if !executed.detail.labels.is_empty() {
            self.risky_run(about, &clip(&about.agent), executed.time);
        }
        if !matches!(executed.detail.outcome, Outcome::Ok | Outcome::Repeated)
            && let Some(tool) = self.tools.rows.get_mut(&(clip(&about.server), clip(&about.tool)))
        {
            tool.failed += 1;
        }
    }
}
