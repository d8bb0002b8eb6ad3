//! Playbooks without the I/O: which call comes next, what its answer means, and how far a call got.
//!
//! The gateway and the test vectors both go through a [`PlaybookRun`], and judge each call that it gives as any other.

mod compile;
mod condition;
mod progress;
mod run;

use std::sync::Arc;
use std::time::Duration;

pub(super) use compile::compile_playbooks;
use condition::StepCondition;
pub use progress::PlaybookProgress;
pub use run::PlaybookRun;
use serde_json::{Map, Value, json};

use super::{Rulebook, Shaped};
use crate::call::{Code, Effect, Refusal};
use crate::catalog::{Action, Record};
use crate::config::{Period, Playbook, Source};
use crate::json::Raw;
use crate::text::prefix;

/// How much of a playbook's arguments, and of its values, an approver is shown.
const MAX_SHOWN_BYTES: usize = 4096;

/// A playbook whose steps fit their tools and each other.
pub struct CompiledPlaybook {
    pub action: Arc<Action>,
    pub settings: Playbook,
    /// Equal for two playbooks that are written alike, apart from their descriptions.
    pub version: String,
    pub timeout: Period,
    keep: Duration,
    /// One for each step.
    steps: Vec<CompiledStep>,
}

/// What a step has besides its settings.
struct CompiledStep {
    condition: Option<StepCondition>,
    /// The types of the values that it takes from one answer.
    values: Record,
}

impl CompiledPlaybook {
    /// Whether a step calls this action.
    pub fn calls(&self, action: &str) -> bool {
        self.settings.steps.iter().filter_map(|step| step.call.as_ref()).any(|call| call.as_str() == action)
    }

    /// The steps after the one with this number, in a few words each.
    fn steps_after(&self, number: usize, shown: impl Fn(&Raw) -> String) -> Vec<String> {
        let numbered = self.settings.steps.iter().zip(1_usize..).skip(number);
        let described = numbered.map(|(step, number)| {
            let condition = step.condition().map(|condition| condition.as_str().trim());
            let Some(call) = &step.call else {
                return format!("{number}. require `{}`", condition.unwrap_or_default());
            };
            let repeats = if step.for_each.is_some() { " for each item of a list" } else { "" };
            let when = condition.map(|condition| format!(" when `{condition}`")).unwrap_or_default();
            let sources = step.arguments.iter().map(|(name, source)| (name.clone(), as_written(&source.value)));
            let arguments = shown(&Raw::of(&sources.collect::<Map<_, _>>()));
            format!("{number}. call `{}` with {arguments}{repeats}{when}", call.as_str())
        });
        described.collect()
    }
}

fn as_written(source: &Source) -> Value {
    match source {
        Source::Argument(selector) => json!({ "argument": selector.as_str() }),
        Source::Result(selector) => json!({ "result": selector.as_str() }),
        Source::Template(template) => json!({ "template": template }),
        Source::Value(value) => json!({ "value": value }),
    }
}

impl Rulebook {
    /// By its action's id.
    pub fn playbook(&self, id: &str) -> Option<&Arc<CompiledPlaybook>> {
        self.playbooks.get(id)
    }

    /// The playbook that this call asks for, if any.
    pub fn playbook_of(&self, shaped: &Shaped) -> Option<&Arc<CompiledPlaybook>> {
        self.playbook(&shaped.action.as_ref()?.id)
    }

    pub fn playbooks(&self) -> impl Iterator<Item = &Arc<CompiledPlaybook>> {
        self.playbooks.values()
    }

    /// Refuses a step whose playbook these rules no longer have. Their permits were written for another list of steps.
    pub(super) fn outdated_step(&self, shaped: &Shaped) -> Option<Refusal> {
        let step = shaped.step.as_ref()?;
        let is_current = self.playbook(&step.playbook).map(|it| &it.version) == Some(step.version.as_ref()?);
        (!is_current).then(|| Refusal::new(Code::ToolChanged, "The playbook has been changed since its call began."))
    }

    /// What a person must know about a held playbook: its steps. For a held step: its playbook, what the earlier steps
    /// found, and what is to come.
    pub fn describe_playbook(&self, shaped: &Shaped) -> Option<String> {
        let shown = |json: &Raw| {
            let clean = shaped.findings.hidden.scrub_json(&self.redactor().whole_arguments(json));
            let start = prefix(clean.as_str(), MAX_SHOWN_BYTES);
            format!("{start}{}", if start.len() < clean.as_str().len() { "… (cut short)" } else { "" })
        };
        if let Some(playbook) = self.playbook_of(shaped) {
            return Some(format!("It is a playbook with these steps: {}.", playbook.steps_after(0, shown).join("; ")));
        }
        let step = shaped.step.as_ref()?;
        let (playbook, (arguments, values)) = (self.playbook(&step.playbook)?, step.found.as_ref()?);
        let mut to_come = playbook.steps_after(step.number, shown);
        if playbook.settings.steps.get(step.number.saturating_sub(1)).is_some_and(|own| own.for_each.is_some()) {
            to_come.insert(0, "this step for any further items".to_owned());
        }
        Some(format!(
            "It is step {} of {} in the playbook `{}`. Still to come: {}. The playbook was called with {}. \
             Its earlier steps found {}.",
            step.number,
            playbook.steps.len(),
            step.playbook,
            if to_come.is_empty() { "nothing".to_owned() } else { to_come.join("; ") },
            shown(&arguments.to_raw()),
            if values.members().is_empty() { "no values".to_owned() } else { shown(&values.to_raw()) },
        ))
    }
}

impl Shaped {
    /// `context.playbook`. It is empty for a call that is no step.
    pub fn playbook(&self) -> &str {
        self.step.as_ref().map_or("", |step| &step.playbook)
    }

    /// Whether it counts among its run's writes. A playbook's own call does not, since its steps do.
    pub fn counts_as_write(&self) -> bool {
        self.effect != Effect::Read && !self.action.as_ref().is_some_and(|action| action.is_playbook)
    }
}
