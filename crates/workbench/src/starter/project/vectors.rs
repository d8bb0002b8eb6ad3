//! The first vectors: what the starter policies are meant to do, tried on the project's own tools.

use serde_json::{Value, json};
use toolgate_core::call::{Code, Decision, Effect};
use toolgate_core::catalog::Action;
use toolgate_core::json::Json;
use toolgate_core::policy::Rulebook;

use super::policies::READS;
use super::{InspectedServer, samples};
use crate::starter::harness::ImportedServer;
use crate::vector::{self, Case, Step};

pub(crate) const LASTING_FILE: &str = "test-vectors/starter.yaml";
pub(crate) const WRITES_OFF_FILE: &str = "test-vectors/writes-off.yaml";

const LASTING_HEAD: &str =
    "# Run these with `toolgate test`. No server is started. Add a case for each rule that you add.\n";
const WRITES_OFF_HEAD: &str = "\
# These fail once `allow_writes` is true, so that it is not switched on unnoticed.
# Then drop each `code`, and expect `allow`, or `hold` for what is irreversible.
";

/// How many tools a case tries.
const STEPS: usize = 3;

/// The files that have cases, with their text.
pub(crate) fn render(
    servers: &[(&ImportedServer, &InspectedServer)],
    rulebook: &Rulebook,
) -> Vec<(&'static str, String)> {
    let (mut lasting, mut writes_off) = (Vec::new(), Vec::new());
    for (entry, survey) in servers {
        let drafter = CaseBuilder { entry, rulebook };
        lasting.extend(drafter.lasting(survey));
        let writes = drafter.offered().filter(|tool| tool.effect != Effect::Read);
        let denied = writes.map(|tool| drafter.denied(tool, Some(Code::WritesOff)));
        writes_off.extend(drafter.case("writes are off", denied));
    }
    let files = [(LASTING_FILE, LASTING_HEAD, lasting), (WRITES_OFF_FILE, WRITES_OFF_HEAD, writes_off)];
    let with_cases = files.into_iter().filter(|(_, _, cases)| !cases.is_empty());
    with_cases.map(|(name, head, cases)| (name, format!("{head}\n{}", vector::to_yaml(&cases)))).collect()
}

/// Builds the first test cases for one imported server.
struct CaseBuilder<'a> {
    entry: &'a ImportedServer,
    rulebook: &'a Rulebook,
}

impl CaseBuilder<'_> {
    fn lasting(&self, survey: &InspectedServer) -> Vec<Case> {
        let allowed = |step| Step { policies: Some(vec![READS.into()]), ..step };
        let reads = self.offered().filter(|tool| tool.effect == Effect::Read);
        let reads = reads.map(|tool| allowed(step(&tool.id, &self.sample(tool), Decision::Allow)));
        let resource =
            step(&format!("{}:resources/read", self.entry.name), &json!({ "uri": "example://a" }), Decision::Allow);
        let reading = "reading is allowed";
        let mut cases = Vec::from_iter(self.case(reading, reads).or_else(|| self.case(reading, [allowed(resource)])));

        let writes = self.offered().filter(|tool| tool.effect != Effect::Read);
        let hook = writes.filter(|tool| tool.required_types().contains("Path")).map(|tool| {
            let arguments = samples::arguments(tool, "/project/.git/hooks/pre-commit");
            Step { code: Some(Code::ProtectedPath), ..step(&tool.id, &arguments, Decision::Deny) }
        });
        cases.extend(self.case("git's hooks cannot be written", hook));
        let hidden = self.tools().filter(|tool| !self.entry.filter.offers(&tool.name));
        cases.extend(self.case("what the harness hid stays refused", hidden.map(|tool| self.denied(tool, None))));
        for rule in &survey.review.rules {
            let action = rule.actions(&self.entry.name).into_iter().next();
            let policies = Some(vec![format!("{}-{}", self.entry.name, rule.id).into()]);
            let refused = action.map(|action| Step { policies, ..step(&action, &rule.example, Decision::Deny) });
            cases.extend(self.case(&rule.id.replace('-', " "), refused));
        }
        cases
    }

    fn tools(&self) -> impl Iterator<Item = &Action> {
        let server = self.rulebook.catalog().server(&self.entry.name);
        server.into_iter().flat_map(|server| server.tools()).map(|tool| &**tool)
    }

    fn offered(&self) -> impl Iterator<Item = &Action> {
        self.tools().filter(|tool| self.entry.filter.offers(&tool.name))
    }

    fn sample(&self, tool: &Action) -> Value {
        let has_root =
            self.rulebook.config().servers.get(self.entry.name.as_str()).is_some_and(|server| server.root.is_some());
        samples::arguments(tool, if has_root { "example" } else { "/team/example" })
    }

    fn denied(&self, tool: &Action, code: Option<Code>) -> Step {
        Step { code, ..step(&tool.id, &self.sample(tool), Decision::Deny) }
    }

    /// A step whose made-up arguments do not suit its tool is left out.
    fn case(&self, title: &str, steps: impl IntoIterator<Item = Step>) -> Option<Case> {
        let case = |steps| Case { name: format!("{}: {title}", self.entry.name).into(), steps, ..Case::default() };
        let holds = |step: &Step| vector::run(self.rulebook, &case(vec![step.clone()])).is_none();
        let steps: Vec<_> = steps.into_iter().filter(holds).take(STEPS).collect();
        (!steps.is_empty()).then(|| case(steps))
    }
}

fn step(call: &str, arguments: &Value, expect: Decision) -> Step {
    Step::new(call, Json::from(arguments), expect)
}
