//! Invariants that a change deletes or weakens. `prove` would pass without them, and say nothing.

use std::path::Path;

use toolgate_core::config::FileError;
use toolgate_core::policy::SourceFile;
use toolgate_core::policy::rules::Rule;

use super::cvc5::Solver;
use super::prove::{Invariant, beside};
use super::report::{DiffFinding, ProofStatus};
use super::side::Side;

pub(crate) async fn compare(
    solver: &mut Solver,
    new: &Side,
    old: &Side,
    folder: &Path,
) -> Result<Vec<DiffFinding>, FileError> {
    let read = |side: &Side| SourceFile::read_all(&side.config().base.join(folder), &["cedar"]);
    let (files, old_files) = (read(new)?, read(old)?);
    let (rules, (old_rules, faults)) = (Rule::parse_all(&files).0, Rule::parse_all(&old_files));
    let mut findings = Vec::new();
    if let Some(fault) = faults.first() {
        findings.push(DiffFinding::unknown("invariants", format!("the old ones cannot be read: {fault}")));
    }
    let present: Vec<_> = rules.iter().filter(|rule| rule.is_forbid() && !rule.is_log_only()).collect();
    for was in old_rules.iter().filter(|rule| rule.is_forbid()) {
        let subject = format!("invariant {}", was.id);
        if present.iter().any(|rule| rule.policy.condition_ref().eq_shape(was.policy.condition_ref())) {
            let message = "it reads `context.local`, and `timezone` has changed";
            findings.extend(new.reads_another_clock(was, old).then(|| DiffFinding::unknown(subject, message)));
            continue;
        }
        let Some(file) = old_files.get(was.file).filter(|_| present.iter().any(|rule| rule.id == was.id)) else {
            findings.push(DiffFinding::setting(subject, "it has been deleted"));
            continue;
        };
        // It is as strong as before if it holds in a project whose only forbids are the new invariants.
        let invariant = Invariant { rule: was.clone(), file: file.clone() };
        let proof = match beside(new, files.clone()) {
            Ok(project) => invariant.prove(solver, &project, &mut || {}).await.ok(),
            Err(_) => None,
        };
        match proof.map(|proof| (proof.status, proof.counterexample)) {
            Some((ProofStatus::Proved, _)) if !new.reads_another_clock(was, old) => {}
            Some((ProofStatus::Broken, Some(example))) => {
                let call = example.vector.steps.last().map_or("a tool", |step| step.call.as_str());
                let message = format!("it has been weakened, and admits more calls of {call}");
                findings.push(DiffFinding::setting(subject, message));
            }
            _ => findings.push(DiffFinding::unknown(subject, "it has changed, and may be weaker than it was")),
        }
    }
    Ok(findings)
}
