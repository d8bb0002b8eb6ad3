//! What `diff` and `prove` found, as data, as text and as Markdown.

use std::io::{self, Write};

use serde::Serialize;
use toolgate_core::call::Decision;
use toolgate_core::text::visible;

use super::accepted::Acceptance;
use super::example::Counterexample;
use super::side::SymbolicCaller;
use crate::vector::to_yaml;

/// The result of `toolgate diff`.
#[derive(Debug, Serialize)]
pub struct Diff {
    pub verdict: DiffVerdict,
    pub widened: Vec<DiffFinding>,
    pub unknown: Vec<DiffFinding>,
    /// What would be among those, had the change not accepted it.
    pub accepted: Vec<DiffFinding>,
    /// The entries that the change adds and that fit no finding.
    pub stale: Vec<Acceptance>,
    pub actions: usize,
    /// Actions for which nothing that judges them differs.
    pub unchanged: usize,
    pub solver_questions: usize,
}

/// Whether the new rules permit anything that the old ones did not.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum DiffVerdict {
    NothingNew,
    /// There are findings, and the change has accepted each.
    Accepted,
    Unknown,
    Widened,
}

/// One change that permits more, or whose effect is unknown.
#[derive(Debug, Serialize)]
pub struct DiffFinding {
    #[serde(skip)]
    change: DiffVerdict,
    /// An action's id, or a key of the config.
    pub subject: String,
    pub message: String,
    /// Whose calls it is about. Empty for a setting.
    #[serde(skip)]
    pub(super) caller: String,
    /// Why it was accepted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(flatten)]
    pub example: Option<Counterexample>,
}

/// The result of `toolgate prove`.
#[derive(Debug, Serialize)]
pub struct ProofReport {
    pub verdict: ProofStatus,
    pub invariants: Vec<Proof>,
    pub solver_questions: usize,
}

/// The result of proving one invariant.
#[derive(Debug, Serialize)]
pub struct Proof {
    pub id: String,
    pub place: String,
    pub status: ProofStatus,
    /// How many actions in its scope were examined.
    pub actions: usize,
    pub unknown: Vec<String>,
    pub counterexample: Option<Counterexample>,
}

/// Whether an invariant was proved, was broken, or could not be decided.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ProofStatus {
    Proved,
    Unknown,
    Broken,
}

impl DiffFinding {
    pub(super) fn unknown(subject: impl Into<String>, message: impl Into<String>) -> Self {
        let (subject, message) = (subject.into(), message.into());
        Self { change: DiffVerdict::Unknown, subject, message, caller: String::new(), reason: None, example: None }
    }

    pub(super) fn unknown_call(action: &str, who: &SymbolicCaller, cause: &str) -> Self {
        Self { caller: who.to_string(), ..Self::unknown(action, format!("for {who}, {cause}")) }
    }

    pub(super) fn setting(key: impl Into<String>, message: impl Into<String>) -> Self {
        Self { change: DiffVerdict::Widened, ..Self::unknown(key, message) }
    }

    pub(super) fn lost_mask(action: &str, who: &SymbolicCaller, mut example: Counterexample, mask: &str) -> Self {
        example.vector.name = format!("{action} no longer masks {mask} for {who}").into();
        let message = format!("for {who}, the mask `{mask}` was removed");
        Self { caller: who.to_string(), example: Some(example), ..Self::setting(action, message) }
    }

    pub(super) fn call(action: &str, who: &SymbolicCaller, mut example: Counterexample, why: Option<String>) -> Self {
        let Counterexample { before, after, code_before, .. } = example;
        let code =
            code_before.filter(|_| before == Decision::Deny).map(|code| format!(" ({code})")).unwrap_or_default();
        let novelty = why.map(|why| format!("; {why}")).unwrap_or_default();
        example.vector.name = format!("{action} was {before} and is now {after} for {who}").into();
        let message = format!("for {who}, {before}{code} is now {after}{}{novelty}", by(&example.policies));
        Self { caller: who.to_string(), example: Some(example), ..Self::setting(action, message) }
    }

    fn message_with_reason(&self) -> String {
        let reason = self.reason.as_ref().map(|reason| format!(". Reason: {reason}")).unwrap_or_default();
        format!("{}{reason}", self.message)
    }
}

impl Diff {
    pub(super) fn new(findings: Vec<DiffFinding>, actions: usize, unchanged: usize, solver_questions: usize) -> Self {
        let (widened, unknown): (Vec<_>, Vec<_>) =
            findings.into_iter().partition(|finding| finding.change == DiffVerdict::Widened);
        let verdict = widened.first().or(unknown.first()).map_or(DiffVerdict::NothingNew, |finding| finding.change);
        let (accepted, stale) = Default::default();
        Self { verdict, widened, unknown, accepted, stale, actions, unchanged, solver_questions }
    }

    /// Moves each finding for which there is a reason to `accepted`.
    pub(super) fn accept(&mut self, reason_for: impl Fn(&DiffFinding) -> Option<String>) {
        for open in [&mut self.widened, &mut self.unknown] {
            self.accepted.extend(open.extract_if(.., |finding| {
                finding.reason = reason_for(finding);
                finding.reason.is_some()
            }));
        }
        if !self.accepted.is_empty() {
            let open = self.widened.first().or(self.unknown.first());
            self.verdict = open.map_or(DiffVerdict::Accepted, |finding| finding.change);
        }
    }

    fn stale_notes(&self) -> impl Iterator<Item = String> {
        self.stale.iter().map(|Acceptance { file, subject, .. }| {
            let cause = "since the rules or the config on one side have changed, or the finding is gone";
            format!("the entry for {subject} in {} accepts nothing, {cause}", file.display())
        })
    }

    fn headline(&self) -> String {
        let (widened, unknown) = (self.widened.len(), self.unknown.len());
        let accepted = self.accepted.len();
        let besides = if accepted == 0 { String::new() } else { format!(", {accepted} accepted") };
        match self.verdict {
            DiffVerdict::Accepted => format!("Nothing new is permitted beyond what is accepted: {accepted} accepted"),
            DiffVerdict::NothingNew => "Nothing new is permitted".to_owned(),
            DiffVerdict::Unknown => format!("Not proved: {unknown} unknown{besides}"),
            DiffVerdict::Widened => format!("More is permitted: {widened} widened, {unknown} unknown{besides}"),
        }
    }

    fn effort(&self) -> String {
        let Self { actions, unchanged, solver_questions, .. } = self;
        format!("{actions} actions, of which {unchanged} are unchanged; {solver_questions} questions to the solver")
    }

    pub fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        for (label, findings) in [("accepted", &self.accepted), ("widened", &self.widened), ("unknown", &self.unknown)]
        {
            for finding in findings {
                writeln!(out, "{label} {}: {}", visible(&finding.subject), visible(&finding.message_with_reason()))?;
                finding.example.iter().try_for_each(|example| write_vector(out, example))?;
            }
        }
        self.stale_notes().try_for_each(|note| writeln!(out, "note: {}", visible(&note)))?;
        writeln!(out, "{} ({}).", self.headline(), self.effort())
    }

    pub fn write_markdown(&self, out: &mut impl Write) -> io::Result<()> {
        writeln!(out, "### toolgate diff: {}\n", self.headline())?;
        for (title, findings) in [("Widened", &self.widened), ("Unknown", &self.unknown), ("Accepted", &self.accepted)]
        {
            if !findings.is_empty() {
                writeln!(out, "| {title} | How |\n|---|---|")?;
                findings.iter().try_for_each(|finding| {
                    writeln!(out, "| {} | {} |", cell(&finding.subject), cell(&finding.message_with_reason()))
                })?;
                writeln!(out)?;
            }
        }
        self.stale_notes().try_for_each(|note| writeln!(out, "Note: {}\n", cell(&note)))?;
        let vectors: Vec<_> = self
            .widened
            .iter()
            .chain(&self.accepted)
            .filter_map(|finding| Some(finding.example.as_ref()?.vector.clone()))
            .collect();
        if !vectors.is_empty() {
            let yaml = to_yaml(&vectors);
            let fence = "`".repeat(longest_backticks(&yaml).max(2) + 1);
            writeln!(out, "<details><summary>Test vectors</summary>\n\n{fence}yaml")?;
            yaml.lines().try_for_each(|line| writeln!(out, "{}", visible(line)))?;
            writeln!(out, "{fence}\n\n</details>\n")?;
        }
        writeln!(out, "{}.", self.effort())
    }
}

impl ProofReport {
    /// With no invariants nothing has been proved.
    pub(super) fn new(invariants: Vec<Proof>, solver_questions: usize) -> Self {
        let verdict = invariants.iter().map(|proof| proof.status).max().unwrap_or(ProofStatus::Unknown);
        Self { verdict, invariants, solver_questions }
    }

    pub fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        for Proof { id, place, actions, unknown, counterexample, .. } in &self.invariants {
            let (id, place) = (visible(id), visible(place));
            match counterexample {
                Some(example) => {
                    writeln!(out, "broken  {id} ({place}): this call is allowed{}", visible(&by(&example.policies)))?;
                    write_vector(out, example)?;
                }
                None if !unknown.is_empty() => {
                    writeln!(out, "unknown {id} ({place})")?;
                    unknown.iter().try_for_each(|cause| writeln!(out, "    {}", visible(cause)))?;
                }
                None if *actions == 0 => writeln!(out, "proved  {id}: no action is in its scope")?,
                None if *actions == 1 => writeln!(out, "proved  {id}: for every call of 1 action")?,
                None => writeln!(out, "proved  {id}: for every call of {actions} actions")?,
            }
        }
        let count = |status| self.invariants.iter().filter(|proof| proof.status == status).count();
        let [proved, broken, unknown] = [ProofStatus::Proved, ProofStatus::Broken, ProofStatus::Unknown].map(count);
        writeln!(out, "{proved} proved, {broken} broken, {unknown} unknown.")
    }
}

fn by(policies: &[String]) -> String {
    if policies.is_empty() { String::new() } else { format!(" by `{}`", policies.join("`, `")) }
}

fn write_vector(out: &mut impl Write, example: &Counterexample) -> io::Result<()> {
    writeln!(out)?;
    for line in to_yaml(std::slice::from_ref(&example.vector)).lines() {
        writeln!(out, "    {}", visible(line))?;
    }
    writeln!(out)
}

/// Text in a table. Inside a code span nothing is markup, and no name is a link or a mention.
fn cell(text: &str) -> String {
    let text = visible(text).replace('\\', "\\\\").replace('|', "\\|");
    let fence = "`".repeat(longest_backticks(&text) + 1);
    format!("{fence} {text} {fence}")
}

fn longest_backticks(text: &str) -> usize {
    text.split(|c| c != '`').map(str::len).max().unwrap_or(0)
}
