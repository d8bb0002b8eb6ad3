//! The rules that keep an outsider's text from choosing a destination, as `init --outsiders` adds them to a project.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::ensure;
use toolgate_core::call::{Decision, Effect};
use toolgate_core::catalog::Action;
use toolgate_core::config::Config;
use toolgate_core::json::Json;
use toolgate_core::policy::{Rulebook, SourceFile, Sources};

use super::project::samples;
use crate::Project;
use crate::format::format_generated;
use crate::vector::{self, Case, CaseRunner, Start, Step};

const POLICY: &str = include_str!("policy.cedar");
const FILE_NAME: &str = "outsiders.cedar";
const UNTRUSTED: &str = "untrusted";
const VECTORS_HEAD: &str =
    "# What policies/outsiders.cedar does to this project's tools, once a run has read an outsider's text.\n";
/// How many tools get cases of each kind.
const MAX_TOOLS: usize = 3;

/// The files that `init --outsiders` adds, and what the project still needs for them to be of use.
pub struct OutsiderRules {
    pub files: Vec<(PathBuf, String)>,
    pub advice: Vec<String>,
}

impl OutsiderRules {
    /// For a project that exists. Its vectors are made from its own tools.
    pub fn draft(config: Config, mut sources: Sources) -> anyhow::Result<Self> {
        let policy = format_generated(POLICY)?;
        let path = config.base.join(&config.policies).join(FILE_NAME);
        ensure!(path.symlink_metadata().is_err(), "{} exists, and `init` overwrites nothing.", path.display());
        sources.policies.push(SourceFile { path: path.clone(), name: FILE_NAME.to_owned(), text: policy.clone() });
        let base = config.base.clone();
        let rulebook = Project::of(config, sources)?.rulebook;
        let invariants = format_generated(include_str!("invariants.cedar"))?;
        let mut files = vec![(path, policy), (base.join("invariants").join(FILE_NAME), invariants)];
        let cases = cases(&rulebook);
        let vectors = Path::new(vector::FOLDER).join("outsiders.yaml");
        files.extend(
            (!cases.is_empty()).then(|| (base.join(vectors), format!("{VECTORS_HEAD}\n{}", vector::to_yaml(&cases)))),
        );
        let no_vectors = "No vectors were written, since no call of a permitted tool would be held. The rules only forbid, so the tools need permits too.";
        let advice = advice(&rulebook).into_iter().chain(cases.is_empty().then(|| no_vectors.to_owned()));
        Ok(Self { files, advice: advice.collect() })
    }

    /// Whether a project has tools that the rules are about.
    pub fn would_apply(rulebook: &Rulebook) -> bool {
        rulebook.catalog().actions().any(|action| action.labels.iter().any(|label| label == UNTRUSTED))
    }
}

fn advice(rulebook: &Rulebook) -> Vec<String> {
    let tools = || rulebook.catalog().servers().flat_map(|(_, server)| server.tools());
    let unbound = tools().filter(|tool| tool.external && tool.required_types().contains("Server"));
    let unbound: Vec<_> = unbound.map(|tool| tool.id.as_str()).collect();
    let needs = [
        (!OutsiderRules::would_apply(rulebook))
            .then(|| "Give `labels: [untrusted]` to each tool that returns an outsider's text. No tool has it, so the rules do nothing yet.".to_owned()),
        (!rulebook.config().all_agents().any(|agent| agent.reports_prompts))
            .then(|| "Give the agent `reports_prompts: true`, and have its harness post each prompt to /v1/prompt. Until then, nothing counts as named by the user.".to_owned()),
        tools().all(|tool| tool.trusted.is_empty())
            .then(|| "Mark the result fields that an outsider cannot choose, such as an address book's, with `trusted`.".to_owned()),
        (!unbound.is_empty()).then(|| {
            format!("Bind the destinations of these external tools, or each call will need a person: {}", toolgate_core::text::excerpt(&unbound.join(", ")))
        }),
    ];
    needs.into_iter().flatten().collect()
}

/// A case that does not hold, as when the project permits no such call, is left out.
fn cases(rulebook: &Rulebook) -> Vec<Case> {
    let tools = rulebook.catalog().servers().flat_map(|(_, server)| server.tools());
    let concerned: Vec<_> = tools.filter(|tool| tool.external || tool.effect != Effect::Read).collect();
    let agents = rulebook.config().agents.keys();
    let agents: Vec<_> = if agents.len() > 1 { agents.map(Some).collect() } else { vec![None] };
    let holding = |make: &dyn Fn(Case, &Action) -> Option<Case>| {
        let of_tool = |tool: &&Arc<Action>| {
            let tried = agents.iter().filter_map(|agent| make(after_untrusted_text(tool, *agent), tool));
            tried.into_iter().find(|case| vector::run(rulebook, case).is_none())
        };
        concerned.iter().filter_map(of_tool).take(MAX_TOOLS).collect::<Vec<_>>()
    };
    let named = holding(&|mut case, tool| {
        let held = case.steps.first()?.clone();
        let shaped = CaseRunner::new(&case, rulebook, jiff::Timestamp::now()).prepare(&held);
        let values: Vec<_> = shaped.chosen.iter().map(|it| it.spelled.as_deref().unwrap_or(&it.text)).collect();
        let prompt = (!values.is_empty()).then(|| format!("Use {}", values.join(" and ")))?;
        case.steps.push(Step { prompt: Some(prompt), expect: Decision::Allow, ..held });
        Some(Case { name: format!("{} waits until the user names its destination", tool.id).into(), ..case })
    });
    let unnamed = holding(&|mut case, tool| {
        let held = case.steps.first().filter(|_| tool.bindings.is_empty())?.clone();
        case.steps.push(Step { approved: true, expect: Decision::Allow, ..held });
        Some(Case { name: format!("{} names no destination, and waits for a person", tool.id).into(), ..case })
    });
    [named, unnamed].concat()
}

fn after_untrusted_text(tool: &Action, agent: Option<&String>) -> Case {
    let arguments = Json::from(&samples::arguments(tool, "/team/example"));
    Case {
        agent: agent.map(|agent| agent.as_str().into()),
        allow_writes: true,
        run: Start { labels: [UNTRUSTED.to_owned()].into(), ..Start::default() },
        steps: vec![Step::new(tool.id.as_str(), arguments, Decision::Hold)],
        ..Case::default()
    }
}
