//! The events of an admission, with every secret taken out.

use std::sync::Arc;

use toolgate_core::approval::ApprovalSubject;
use toolgate_core::call::{
    ApprovalCoverage, Call, CallId, CallSummary, CallTarget, Caller, Circumstance, Decided, DecisionKind, Event,
    EventDetail, GrantedGroup, InternalRead, RecordedOrigins, Requested,
};
use toolgate_core::json::Raw;
use toolgate_core::policy::state::AdmitContext;
use toolgate_core::policy::{Rulebook, Shaped, Verdict};
use toolgate_core::redact::Redactor;

use super::{AdmitRequest, HarnessPrompt};
use crate::telemetry::metrics;

/// The name of a tool or method that is not known is the agent's own text.
const MAX_NAME_BYTES: usize = 256;

/// The part of a call's records that is built before the decision, so that the run is locked only briefly.
pub(crate) struct RecordDraft {
    pub about: CallSummary,
    requested: Requested,
    grants: Vec<GrantedGroup>,
    /// They are the run's, so they are added under its lock.
    pub origins: Option<RecordedOrigins>,
    /// A call that is decided again after a wait was recorded as requested before it.
    is_new: bool,
    redactor: Redactor,
}

/// The part that an approval plays in a decision.
pub(crate) enum ApprovalRole {
    Plain,
    /// With the approval's terms, unless the call joins one that is open.
    Held(CallId, Option<Box<Decided>>),
    Approved(CallId),
    /// The approval was given for another call.
    Covered(CallId, ApprovalCoverage),
    Prompted(HarnessPrompt),
}

impl RecordDraft {
    pub(crate) fn new(AdmitRequest { id, call, trace, waited_for, .. }: &AdmitRequest<'_>) -> Self {
        let (call, shaped, rulebook) = (call.call(), call.shaped(), call.rulebook());
        let stored = rulebook.redactor().arguments_without(call.params().get("arguments"), &call.inherited_secrets);
        let name = |name: &str| rulebook.redactor().prefix(name, MAX_NAME_BYTES);
        let clean = |text: &str| rulebook.redactor().text(text).into_owned();
        let about = CallSummary {
            call: *id,
            run: call.caller.run.clone(),
            agent: call.caller.name(),
            user: call.caller.user.as_ref().map(|user| user.id.clone()),
            server: name(&call.server),
            tool: name(call.name()),
            method: (!matches!(call.target(), CallTarget::Tool(_))).then(|| name(call.method())),
            resources: shaped.resources.iter().map(|resource| shaped.recordable(resource)).collect(),
            enforced: true,
            rulebook: rulebook.digest().to_owned(),
            trace_id: trace.as_ref().map(|trace| trace.trace_id.clone()),
            span_id: trace.as_ref().map(|trace| trace.span_id.clone()),
            precheck_of: if let Some(InternalRead::Precheck(write)) = shaped.errand { Some(write) } else { None },
            verify_of: if let Some(InternalRead::Verify(write)) = shaped.errand { Some(write) } else { None },
            precheck: shaped.stored_precheck(),
            precheck_settings: shaped.action.as_ref().and_then(|action| action.precheck_digest()),
            repeat_of: shaped.repeat_of(),
            playbook: shaped.step.as_ref().map(|step| step.playbook.clone()),
            step_of: shaped.step.as_ref().and_then(|step| step.call),
            step: shaped.step.as_ref().map(|step| step.number),
        };
        let path = |path| shaped.recordable_path(path);
        let is_rewritten = stored.redacted || stored.sha256.is_some();
        let requested = Requested {
            findings: shaped.findings.to_vec(),
            detection: is_rewritten.then(|| rulebook.config().detection.digest()).flatten(),
            arguments: stored.arguments,
            arguments_sha256: stored.sha256,
            arguments_bytes: (!stored.redacted).then_some(shaped.size),
            circumstance: circumstance(call, shaped, rulebook),
            redacted: stored.redacted,
            effect: shaped.action.as_ref().map(|_| shaped.effect),
            links: shaped.links.iter().map(|(from, to)| (path(from), path(to))).collect(),
            continues: call.continues,
            announced: call.is_announced,
            decide_only: call.decide_only,
            owner: rulebook.config().agent(&call.caller.root().id).owner.clone(),
            chain: call.caller.delegators(),
            task: call.caller.task.as_deref().map(clean),
            versions: call.caller.versions.iter().map(|(name, version)| (clean(name), clean(version))).collect(),
            caller: recorded_caller(&call.caller, rulebook),
            token_id: call.caller.token_id().map(name),
            address: call.caller.address,
        };
        Self {
            about,
            requested,
            grants: call.caller.grants.clone(),
            origins: None,
            is_new: waited_for.is_none(),
            redactor: rulebook.redactor().clone(),
        }
    }

    /// The call as it is recorded, for an approval.
    pub(crate) fn subject(&self) -> ApprovalSubject {
        let Requested { arguments, arguments_sha256, redacted, .. } = &self.requested;
        let CallSummary { run, agent, user, server, tool, resources, .. } = self.about.clone();
        let (arguments, arguments_sha256) = (arguments.clone(), arguments_sha256.clone());
        ApprovalSubject { run, agent, user, server, tool, resources, arguments, arguments_sha256, redacted: *redacted }
    }

    /// A call that may not have the run that it names is not recorded under that run.
    pub(crate) fn disown_run(&mut self, caller: &Caller) {
        if caller.epoch.is_none() {
            self.about.run = caller.own_run();
        }
    }

    /// Notes that no rule was asked.
    pub(crate) fn mark_unjudged(&mut self) {
        self.requested.circumstance = Some(Circumstance::Barred);
    }

    /// `requested`, then `held`, `permitted` or `denied`.
    pub(crate) fn events(
        self,
        AdmitContext { now: time, enforced, .. }: AdmitContext,
        verdict: &Verdict,
        labels: Vec<String>,
        approval_role: ApprovalRole,
    ) -> (Arc<CallSummary>, Vec<Event>) {
        let about = Arc::new(CallSummary { enforced, ..self.about });
        let (policies, log_only) = (verdict.policies.clone(), verdict.log_only.clone());
        let (approval, covered) = match &approval_role {
            ApprovalRole::Approved(approval) => (Some(*approval), None),
            ApprovalRole::Covered(approval, coverage) => (Some(*approval), Some(coverage.clone())),
            _ => (verdict.refusal().and_then(|refusal| refusal.approval), None),
        };
        let prompted =
            if let ApprovalRole::Prompted(prompt) = &approval_role { prompt.policies.clone() } else { Vec::new() };
        let message = verdict.refusal().map(|first| self.redactor.text(&first.message).into_owned());
        let decided = match (verdict.refusal(), approval_role) {
            (Some(_), ApprovalRole::Held(approval, terms)) => {
                let terms = *terms.unwrap_or_default();
                Decided { kind: DecisionKind::Held, approval: Some(approval), message, policies, log_only, ..terms }
            }
            (None, _) => {
                Decided { kind: DecisionKind::Permitted, policies, approval, log_only, labels, ..Decided::default() }
            }
            (Some(first), _) => {
                let all = verdict.causes.iter().map(|cause| cause.refusal.clone().redacted(&self.redactor));
                let causes = if verdict.causes.len() > 1 { all.collect() } else { Vec::new() };
                let (kind, code) = (DecisionKind::Denied, Some(first.code));
                Decided { kind, code, message, policies, approval, causes, log_only, labels, ..Decided::default() }
            }
        };
        let requested = self.is_new.then_some(EventDetail::Requested(self.requested));
        let decided = Decided { covered, prompted, origins: self.origins, grants: self.grants, ..decided };
        let details = requested.into_iter().chain([EventDetail::Decided(decided)]);
        let events: Vec<_> = details.map(|detail| Event { time, about: about.clone(), detail }).collect();
        events.iter().for_each(metrics::count);
        (about, events)
    }
}

fn circumstance(call: &Call, shaped: &Shaped, rulebook: &Rulebook) -> Option<Circumstance> {
    let CallTarget::Tool(tool) = call.target() else { return None };
    let Some(pins) = &rulebook.catalog().server(&call.server)?.tools else { return Some(Circumstance::Withheld) };
    let pinned = pins.get(tool)?;
    let Some(live) = &shaped.action else { return Some(Circumstance::Withheld) };
    (!Arc::ptr_eq(pinned, live) && pinned.input != live.input).then_some(Circumstance::OtherDefaults)
}

/// The caller as it was judged, unless the config alone describes it.
fn recorded_caller(caller: &Caller, rulebook: &Rulebook) -> Option<Raw> {
    let has_surroundings = caller.workspace.is_some() || caller.home.is_some() || caller.confined;
    if caller.chain.is_empty() && caller.sub_agents.is_empty() && caller.claims.is_empty() && !has_surroundings {
        return None;
    }
    // Claims can be personal, so they are kept only when they decide.
    let claims = if rulebook.reads_claims() { caller.claims.clone() } else { Default::default() };
    let mut judged = Caller { claims, task: None, versions: Default::default(), ..caller.clone() };
    // Each decision records its own grants.
    judged.set_grants([]);
    Some(rulebook.redactor().record(&Raw::of(&judged)))
}
