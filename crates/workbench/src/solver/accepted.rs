//! Findings of `diff` that a change's author has accepted, in a file that is reviewed with the change.
//!
//! An entry holds a digest of what judges its subject in both versions, so it fits no other change. An entry that the
//! old version has too was merged with an earlier change, and accepts nothing.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use toolgate_core::config::{FileError, yaml};
use toolgate_core::digest;
use toolgate_core::policy::SourceFile;
use toolgate_core::policy::rules::Rule;

use super::report::{Diff, DiffFinding};
use super::side::Side;
use crate::flow;

/// The folder of accepted findings, beside the config.
const FOLDER: &str = "widenings";
/// How much of a SHA-256 an entry keeps.
const DIGEST_BYTES: usize = 20;

const HEAD: &str = "\
# Written by `toolgate diff --accept`. Each entry accepts one finding of the change that adds this file, and no other.
# Once that change is merged, this file is only a record, and may be deleted.
";

/// One file of the folder.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct AcceptanceFile {
    reason: String,
    /// It tells two acceptances of the same change apart.
    accepted: Timestamp,
    findings: Vec<AcceptedFinding>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct AcceptedFinding {
    subject: String,
    #[serde(rename = "change")]
    _for_the_reviewer: String,
    digest: String,
}

/// An entry that the change adds.
#[derive(Debug, Clone, Serialize)]
pub struct Acceptance {
    pub file: PathBuf,
    pub subject: String,
    pub reason: String,
    #[serde(skip)]
    accepted: Timestamp,
    #[serde(skip)]
    digest: String,
}

/// The entries that a change adds, with the two versions that their digests are held against.
pub struct Acceptances<'a> {
    sides: [(&'a Side, ProjectDigests); 2],
    added: Vec<Acceptance>,
}

/// The digests of one version's parts.
struct ProjectDigests {
    /// The config, the OpenAPI documents, the pins, the entities and the schemas.
    settings: [u8; 32],
    policies: [u8; 32],
    invariants: [u8; 32],
}

impl<'a> Acceptances<'a> {
    /// `invariants` is the folder of invariants, from each side's config.
    pub fn read(new: &'a Side, old: &'a Side, invariants: &Path) -> Result<Self, FileError> {
        let sides = [(new, ProjectDigests::of(new, invariants)?), (old, ProjectDigests::of(old, invariants)?)];
        let mut added = read_entries(&folder_of(new))?;
        // Two configs in one folder share its entries, and only the digests tell which change one is for.
        if !added.is_empty() && folder_of(old) != folder_of(new) {
            let merged = read_entries(&folder_of(old))?.into_iter().map(|entry| (entry.accepted, entry.digest));
            let merged: HashSet<_> = merged.collect();
            added.retain(|entry| !merged.contains(&(entry.accepted, entry.digest.clone())));
        }
        Ok(Self { sides, added })
    }

    /// Marks the findings that an entry accepts, and lists the entries that fit none.
    pub fn apply(&self, diff: &mut Diff) {
        let reasons: HashMap<_, _> = self.added.iter().map(|entry| (entry.key(), &entry.reason)).collect();
        diff.accept(|finding| reasons.get(&self.key_of(finding)).map(|reason| (*reason).clone()));
        let used: HashSet<_> = diff.accepted.iter().map(|finding| self.key_of(finding)).collect();
        diff.stale = self.added.iter().filter(|entry| !used.contains(&entry.key())).cloned().collect();
    }

    /// The file that accepts every finding which is still open, with its text. Absent if there is none.
    pub fn draft(&self, diff: &Diff, reason: &str, now: Timestamp) -> Option<(PathBuf, String)> {
        let entries = diff.widened.iter().chain(&diff.unknown).map(|finding| {
            let (subject, change) = (flow::text(&finding.subject), flow::text(&finding.message));
            format!("  - subject: {subject}\n    change: {change}\n    digest: \"{}\"\n", self.digest_of(finding))
        });
        let entries: String = entries.collect();
        let text = format!("{HEAD}reason: {}\naccepted: {now:.3}\nfindings:\n{entries}", flow::text(reason.trim()));
        // A name of its own keeps two open changes from conflicting.
        let name = format!("{}-{:.8}.yaml", now.strftime("%F"), digest::hex(&text));
        let [(new, _), _] = &self.sides;
        (!entries.is_empty()).then(|| (folder_of(new).join(name), text))
    }

    fn key_of(&self, finding: &DiffFinding) -> (String, String) {
        (finding.subject.clone(), self.digest_of(finding))
    }

    /// The example and the wording are left out, since they depend on the solver's version and speed.
    fn digest_of(&self, finding: &DiffFinding) -> String {
        let mut parts = vec![digest::of_parts([&finding.subject, &finding.caller])];
        for (side, digests) in &self.sides {
            parts.push(digests.settings);
            if finding.subject.starts_with("invariant") {
                parts.push(digests.invariants);
            }
            let action = side.rulebook.catalog().all_actions().find(|action| action.id == finding.subject);
            // What a rule reads of the run depends on which other calls are allowed.
            let rules = action.map(|action| side.rules_for(action));
            let rules = rules.filter(|rules| !rules.iter().any(|rule| rule.reads.needs(&["run"])));
            parts.push(rules.map_or(digests.policies, rules_digest));
        }
        digest::to_hex(&digest::of_parts(parts).first_chunk::<DIGEST_BYTES>().copied().unwrap_or_default())
    }
}

impl Acceptance {
    fn key(&self) -> (String, String) {
        (self.subject.clone(), self.digest.clone())
    }
}

impl ProjectDigests {
    fn of(side: &Side, invariants: &Path) -> Result<Self, FileError> {
        let (config, sources) = (side.config(), &side.sources);
        let mut settings = vec![serde_json::Value::from(config.written.all()).to_string(), sources.pins.render()];
        settings.extend(sources.entities.iter().chain(&sources.schemas).map(|file| file.text.clone()));
        for document in config.openapi_files() {
            settings.push(yaml::read_text(&document)?);
        }
        let files = SourceFile::read_all(&config.base.join(invariants), &["cedar"])?;
        let invariants = match Rule::parse_all(&files) {
            (rules, faults) if faults.is_empty() => rules_digest(&rules),
            _ => digest::of_parts(files.iter().map(|file| &file.text)),
        };
        Ok(Self { settings: digest::of_parts(settings), policies: rules_digest(side.rulebook.rules()), invariants })
    }
}

/// Comments, layout and order have no part in it.
fn rules_digest<'a>(rules: impl IntoIterator<Item = &'a Rule>) -> [u8; 32] {
    let mut texts: Vec<_> = rules.into_iter().map(Rule::normal_text).collect();
    texts.sort();
    digest::of_parts(texts)
}

fn folder_of(side: &Side) -> PathBuf {
    side.config().base.join(FOLDER)
}

fn read_entries(folder: &Path) -> Result<Vec<Acceptance>, FileError> {
    let mut entries = Vec::new();
    for file in SourceFile::read_all(folder, &["yaml", "yml"])? {
        let AcceptanceFile { reason, accepted, findings } = yaml::parse(&file.text, &file.path)?;
        if reason.trim().is_empty() {
            return Err(FileError::new(&file.path, "`reason` is empty: say why the change is meant"));
        }
        for AcceptedFinding { subject, digest, .. } in findings {
            let reason = reason.trim().to_owned();
            entries.push(Acceptance { file: file.path.clone(), subject, reason, accepted, digest });
        }
    }
    Ok(entries)
}
