//! Counts the journal's calls in one pass, into tables of limited size.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Serialize;
use toolgate_core::call::{
    CallSummary, Code, Decision, DecisionKind, DecisionRecord, Effect, JournalRecord, Outcome, RequestRecord,
};

use super::groups::CallGroups;
use super::trend::Trend;
use crate::fleet::approvals::ApprovalHistory;
use crate::fleet::journal::{JournalVisitor, Selection};
use crate::fleet::labels::{RiskLabels, RunLabels};
use crate::fleet::tally::{BoundedTable, ExampleCall, ToolNames, agent_of, clip};

pub(super) const MAX_USERS: usize = 10;

/// The number of calls, by decision.
/// Each call is in one of `allowed`, `would_deny`, `denied` and `held`.
/// One that was held and then decided is in two.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct CallCounts {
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

impl CallCounts {
    pub(super) fn of(request: &RequestRecord, decision: &DecisionRecord) -> Self {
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

/// The report's figures for one agent.
#[derive(Default)]
pub(super) struct AgentStats {
    pub counts: CallCounts,
    pub owner: Option<String>,
    /// At most one more than `MAX_USERS`.
    pub users: BTreeSet<String>,
}

/// The report's figures for one tool.
#[derive(Default)]
pub(super) struct ToolStats {
    pub counts: CallCounts,
    pub effect: Option<Effect>,
    pub failed: u64,
}

/// The report's figures for one kind of denial, with an example.
pub(super) struct DenialStats {
    pub counts: CallCounts,
    pub example: ExampleCall,
    pub message: String,
}

/// A run that had both the `sensitive` and the `untrusted` label.
pub(super) struct RiskyRun {
    pub agent: String,
    pub user: Option<String>,
    /// Its first selected record with both labels.
    pub since: Timestamp,
    /// What it did from then on.
    pub counts: CallCounts,
}

/// The names of a server and of one of its tools.
type ToolKey = (String, String);
/// The cause of a denial: its code, and the policies behind it.
type DenialCause = (Option<Code>, Vec<String>);

/// Counts the journal's calls into the report's tables.
#[derive(Default)]
pub(super) struct ReportCounter {
    pub selection: Selection,
    pub totals: CallCounts,
    pub first: Option<Timestamp>,
    pub trend: Trend,
    pub names: ToolNames,
    pub agents: BoundedTable<String, AgentStats>,
    pub users: BoundedTable<String, CallCounts>,
    pub groups: CallGroups,
    pub tools: BoundedTable<ToolKey, ToolStats>,
    pub calls: BoundedTable<(String, ToolKey), CallCounts>,
    pub causes: BoundedTable<DenialCause, DenialStats>,
    pub denials: BoundedTable<(String, ToolKey, DenialCause), DenialStats>,
    pub risky_runs: BoundedTable<String, RiskyRun>,
    /// Operators name policies, so these two need no limit.
    pub permits: BTreeMap<String, u64>,
    pub log_only: BTreeMap<(String, Decision), (u64, ExampleCall)>,
    pub approvals: ApprovalHistory,
    pub labels: RunLabels,
}

impl ReportCounter {
    fn is_risky(&self, run: &str) -> bool {
        self.labels.of(run) == RiskLabels { sensitive: true, untrusted: true }
    }

    fn risky_run(&mut self, about: &CallSummary, agent: &str, since: Timestamp) -> Option<&mut RiskyRun> {
        let user = || about.user.as_deref().map(clip);
        let new = || RiskyRun { agent: agent.to_owned(), user: user(), since, counts: CallCounts::default() };
        self.is_risky(&about.run).then(|| self.risky_runs.row(clip(&about.run), new))?
    }
}

impl JournalVisitor for ReportCounter {
    fn decided(&mut self, request: &RequestRecord, decision: &DecisionRecord) {
        let was_risky = self.is_risky(&request.about.run);
        self.labels.add(&decision.about.run, &decision.detail.labels);
        if !self.selection.holds(request) {
            return;
        }
        let (counts, agent, tool) = (CallCounts::of(request, decision), agent_of(request), self.names.of(request));
        self.totals.add(&counts);
        self.first = Some(self.first.map_or(request.time, |first| first.min(request.time)));
        self.trend.add(request.time, &counts);
        self.approvals.decided(request, decision);
        self.groups.add(request, &counts);
        if let Some(row) =
            request.about.user.as_deref().and_then(|user| self.users.row(clip(user), CallCounts::default))
        {
            row.add(&counts);
        }
        if let Some(run) = self.risky_run(&request.about, &agent, request.time).filter(|_| was_risky) {
            run.counts.add(&counts);
        }
        if let Some(row) = self.agents.row(agent.clone(), AgentStats::default) {
            row.counts.add(&counts);
            // The recorded owner is that of the first agent in a chain.
            let is_first_agent = request.detail.caller.as_ref().is_none_or(|caller| caller.chain.is_empty());
            if request.detail.owner.is_some() && is_first_agent {
                row.owner.clone_from(&request.detail.owner);
            }
            let has_room = row.users.len() <= MAX_USERS;
            row.users.extend(request.about.user.as_deref().filter(|_| has_room).map(clip));
        }
        if let Some(row) = self.tools.row(tool.clone(), ToolStats::default) {
            row.counts.add(&counts);
            row.effect = row.effect.max(request.detail.effect);
        }
        self.calls.row((agent.clone(), tool.clone()), CallCounts::default).into_iter().for_each(|row| row.add(&counts));
        for foreseen in &decision.detail.log_only {
            let row = self.log_only.entry((foreseen.policy.clone(), foreseen.decision));
            row.or_insert_with(|| (0, ExampleCall::of(request))).0 += 1;
        }
        if counts.allowed > 0 {
            decision.detail.policies.iter().for_each(|policy| *self.permits.entry(policy.clone()).or_default() += 1);
            return;
        }
        let counts = CallCounts { calls: 1, ..counts };
        let message = || clip(decision.detail.message.as_deref().unwrap_or_default());
        let new =
            || DenialStats { counts: CallCounts::default(), example: ExampleCall::of(request), message: message() };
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
            DenialStats { message: own.map_or_else(message, |cause| clip(&cause.message)), ..new() }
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
