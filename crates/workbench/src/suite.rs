//! A project's vectors, run together.

use std::collections::HashSet;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::Serialize;
use toolgate_core::call::{Code, Decision, Refusal};
use toolgate_core::config::FileError;
use toolgate_core::policy::{FileErrors, Rulebook, SourceFile};

use super::vector::{self, Case, JudgedStep, KnownNames, StepFailure};
use super::{PolicyLocation, Project};

/// All test cases of a project, each with its file.
pub struct Suite {
    pub cases: Vec<(PathBuf, Case)>,
    /// The time for every case that sets none.
    pub present: Timestamp,
}

/// The result of running one test case.
#[derive(Debug, Serialize)]
pub struct CaseResult {
    pub name: String,
    pub file: String,
    pub line: Option<u64>,
    pub passed: bool,
    pub failure: Option<StepFailure>,
    /// Why a pass may show less than it seems to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

/// Which policies the test vectors exercised.
#[derive(Debug, Serialize)]
pub struct Coverage {
    pub policies: usize,
    /// The policies that decided no step.
    pub never_decided: Vec<PolicyLocation>,
}

impl Suite {
    /// Reads every `.yaml`, `.yml` and `.json` file at or below these paths, and reports the faults of all.
    pub fn read(paths: &[PathBuf], rulebook: &Rulebook) -> Result<Self, FileErrors> {
        let (names, mut read) = (KnownNames::of(rulebook), HashSet::new());
        let (mut cases, mut faults) = (Vec::new(), Vec::<FileError>::new());
        for path in paths {
            for file in SourceFile::read_all(path, &["yaml", "yml", "json"])? {
                if !read.insert(file.path.clone()) {
                    continue;
                }
                let parsed = vector::parse(&file.text, &file.path).map_err(|fault| faults.push(fault));
                for case in parsed.unwrap_or_default() {
                    faults.extend(names.faults(&case, &file.path));
                    cases.push((file.path.clone(), case));
                }
            }
        }
        if faults.is_empty() { Ok(Self { cases, present: Timestamp::now() }) } else { Err(FileErrors(faults)) }
    }

    /// `progress` is told how many cases are done.
    pub fn run(&self, project: &Project, mut progress: impl FnMut(usize)) -> (Vec<CaseResult>, Coverage) {
        let Project { rulebook, sources } = project;
        let on_the_clock: HashSet<_> =
            rulebook.rules().iter().filter(|rule| rule.reads.needs_the_time()).map(|rule| &rule.id).collect();
        let mut deciding = HashSet::new();
        let outcomes = self.cases.iter().enumerate().map(|(done, (file, case))| {
            progress(done);
            let mut note = None;
            let failure = case.play(rulebook, self.present, |judged| {
                deciding.extend(judged.verdict.policies.iter().cloned());
                let timed = judged.verdict.policies.iter().find(|id| case.now.is_none() && on_the_clock.contains(id));
                let timed = timed.map(|id| format!("`{id}` reads the time, and the case sets no `now`"));
                note = note.take().or_else(|| refused_early(judged)).or(timed);
                judged.check()
            });
            let (name, line) = (case.name.as_str().to_owned(), case.name.line());
            CaseResult { name, file: file.display().to_string(), line, passed: failure.is_none(), failure, note }
        });
        let outcomes = outcomes.collect();
        let idle = rulebook.rules().iter().filter(|rule| !deciding.contains(&rule.id));
        let never_decided = idle.map(|rule| PolicyLocation::of(rule, sources)).collect();
        (outcomes, Coverage { policies: rulebook.rules().len(), never_decided })
    }

    pub(super) fn passes(&self, position: usize, rulebook: &Rulebook) -> bool {
        let Some((_, case)) = self.cases.get(position) else { return true };
        case.play(rulebook, self.present, |judged| judged.check()).is_none()
    }
}

fn refused_early(JudgedStep { position, step, verdict, .. }: &JudgedStep<'_>) -> Option<String> {
    let Refusal { code, message, .. } = verdict.refusal()?;
    let is_early = matches!(code, Code::InvalidArguments | Code::PolicyError | Code::PrecheckFailed);
    (is_early && step.expect == Decision::Deny && step.code.is_none()).then(|| {
        format!("step {} is denied with `{code}`; if that is meant, add it as `code`. {message}", position + 1)
    })
}
