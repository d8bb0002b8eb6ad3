//! Which masks apply to a call, and where none can.

use super::rules::{Rule, at};
use super::{Rulebook, Shaped, SourceFile, Verdict};
use crate::call::{Caller, Decision, Mode};
use crate::catalog::Action;
use crate::config::FileError;
use crate::mask::{Mask, Masks};

impl Rulebook {
    /// Whether the gateway runs this action itself, and so can change its result.
    pub fn can_mask_results_of(&self, action: &Action) -> bool {
        self.config().servers.get(action.server.as_str()).is_some_and(|server| !server.is_declared())
    }

    /// Whether a permit with `@mask` can apply to the call.
    pub fn can_mask(&self, shaped: &Shaped) -> bool {
        !shaped.decide_only && shaped.action.as_ref().is_some_and(|action| self.can_mask_results_of(action))
    }

    /// The masks of all permits that allowed the call.
    /// The answer to a precheck or a verification has none: it stays in the gateway, which must compare real values.
    pub fn masks_of(&self, shaped: &Shaped, verdict: &Verdict) -> Masks {
        if self.index.masking.is_empty() || verdict.decision != Decision::Allow || shaped.errand.is_some() {
            return Masks::default();
        }
        self.masks_in(self.rules_at(&self.index.masking).filter(|rule| verdict.policies.contains(&rule.id)))
    }

    /// The masks that some call of the action by this caller may get. Only scopes count.
    pub fn possible_masks(&self, caller: &Caller, action: &Action) -> Masks {
        self.masks_in_scope(caller, &action.server, [action].into_iter())
    }

    /// The same for any call to the server. They are for what it says without naming a call, such as a line of its log.
    pub fn possible_masks_on(&self, caller: &Caller, server: &str) -> Masks {
        let actions = self.catalog().server(server).into_iter();
        let actions = actions.flat_map(|actions| actions.tools().chain([&actions.resources, &actions.prompts]));
        self.masks_in_scope(caller, server, actions.map(|action| &**action))
    }

    fn masks_in_scope<'a>(&self, caller: &Caller, server: &str, actions: impl Iterator<Item = &'a Action>) -> Masks {
        if self.index.masking.is_empty() || self.config().mode_for(caller, server) != Mode::Enforce {
            return Masks::default();
        }
        let parties = self.parties(caller);
        let own = self.rules_at(&self.index.masking).filter(|rule| parties.iter().any(|it| rule.fits_principal(it)));
        let (mut own, mut fitting) = (Vec::from_iter(own), Vec::new());
        for action in actions {
            fitting.extend(own.extract_if(.., |rule| self.is_in_scope(rule, action)));
            if own.is_empty() {
                break;
            }
        }
        self.masks_in(fitting.into_iter())
    }

    /// Whether the rule's scope fits the action, whichever effect a call of it has.
    pub fn is_in_scope(&self, rule: &Rule, action: &Action) -> bool {
        action.effects().filter_map(|effect| self.directory.action(action, effect)).any(|it| rule.fits_action(it))
    }

    fn masks_in<'a>(&self, rules: impl Iterator<Item = &'a Rule>) -> Masks {
        Masks::new(rules.flat_map(|rule| &rule.masks), &self.config().masks)
    }

    /// The masks that could not do what they say.
    pub(super) fn mask_faults(&self, files: &[SourceFile]) -> Vec<FileError> {
        let (config, mut faults) = (self.config(), Vec::new());
        for name in config.masks.patterns.keys().filter(|name| Mask::is_built_in_kind(name) || name.starts_with('$')) {
            let message = format!("masks.patterns: `{name}` is a built-in kind or a JSONPath, so choose another name");
            faults.push(FileError::new(config.file.as_deref().unwrap_or("config".as_ref()), message));
        }
        for rule in self.rules().iter().chain(self.log_only()) {
            let Some(file) = files.get(rule.file).filter(|_| !rule.masks.is_empty()) else { continue };
            if let Some(tool) = self.catalog().actions().find(|it| it.has_sql_binding() && self.is_in_scope(rule, it)) {
                let message = format!(
                    "policy `{}` masks the result of `{}`, whose queries can rename or cut a value",
                    rule.id, tool.id
                );
                let help = "forbid the column instead, and leave this tool out of the permit's `action`";
                faults.push(at(file, rule.policy.loc(), message).with_help(Some(help.to_owned())));
            }
            for cause in rule.masks.iter().filter_map(|mask| mask.check_kind(&config.masks).err()) {
                faults.push(at(file, rule.policy.loc(), format!("in the `@mask` of policy `{}`, {cause}", rule.id)));
            }
        }
        faults
    }
}

/// The end of a refusal, if one of these permits was passed over because it masks.
pub(super) fn unmaskable_advice(passed_over: &[&Rule]) -> String {
    let advice = |rule: &&Rule| {
        format!(" Policy `{}` masks the result, so it applies only to calls that the gateway runs itself.", rule.id)
    };
    passed_over.first().map(advice).unwrap_or_default()
}
