//! What to tell an agent whose command was refused for something that its text does not show.

use super::rules::{Rule, RulePaths};
use super::{Cause, Rulebook, Shaped, entity_type};
use crate::call::Code;
use crate::json::Json;

const UNKNOWN_PATHS: &str = " What this command touches cannot be told without running it, so it is judged as touching \
                             everything. Write its programs and paths out in full.";
const UNKNOWN_PROGRAM: &str =
    " Which program this command runs cannot be told from its text. Name the program in plain words.";
const UNKNOWN_EFFECT: &str = " What this command does cannot be told without running it. Write it out in plain words, \
                              without variables, substitutions or inline code.";
const UNKNOWN_HOST: &str = " Which host this command connects to cannot be told from its text, so rules on hosts cannot allow \
                            it. Give the full URL, if the program takes one.";
const NO_NETWORK: &str =
    " This command uses the network, which no policy allows this caller. Only the operator can permit it.";

impl Rulebook {
    /// Empty unless the part is dynamic. Rewriting is advised only where it could change the decision.
    pub(super) fn advice(&self, part: &Shaped, cause: &Cause) -> &'static str {
        let is_dynamic = part.arguments.get("dynamic") == Some(&Json::Bool(true));
        let Some(action) = part.action.as_ref().filter(|_| is_dynamic) else { return "" };
        let mut rules = self.rules_on_paths(part, self.rules(), &self.index);
        match cause.refusal.code {
            Code::Forbidden => rules.retain(|(rule, _)| cause.policies.contains(&rule.id)),
            Code::NoPermit => rules.retain(|(rule, _)| !rule.is_forbid()),
            _ => return "",
        }
        // Whether one of those rules could answer otherwise for a resource of this type that is written out.
        let depends_on = |type_name: &str| {
            let wanted = entity_type(type_name);
            let is_specific = |rule: &Rule, paths: &RulePaths| {
                !rule.covers_resource_type(&wanted)
                    || rule.literals.iter().any(|uid| *uid.entity_type() == wanted)
                    || !paths.named.is_empty()
                    || !paths.tests.is_empty()
                    // A fetch without an address is judged on the server, which `resource is Host` leaves out.
                    || (type_name == "Host" && !rule.covers_resource_type(&entity_type("Server")))
            };
            rules.iter().any(|(rule, paths)| rule.may_fit_resource_type(&wanted, |_| false) && is_specific(rule, paths))
        };
        let reads_dynamic = rules.iter().any(|(rule, _)| rule.reads.needs(&["input", "dynamic"]));
        let is_unknown_program = part.resources.iter().any(|resource| resource.id() == "?");
        match action.name.as_str() {
            "shell" if is_unknown_program && (depends_on("Program") || reads_dynamic) => UNKNOWN_PROGRAM,
            "shell" if reads_dynamic => UNKNOWN_EFFECT,
            "shell" => "",
            "fetch" if depends_on("Host") || reads_dynamic => UNKNOWN_HOST,
            "fetch" if cause.refusal.code == Code::NoPermit => NO_NETWORK,
            "fetch" => "",
            _ if depends_on("Path") || reads_dynamic => UNKNOWN_PATHS,
            _ => "",
        }
    }
}
