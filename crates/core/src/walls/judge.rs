//! Answers the walls' questions by asking `decide`.

use std::sync::Arc;

use anyhow::ensure;
use jiff::Timestamp;
use serde_json::json;

use super::question::{ActionRuling, MAX_QUESTION_PATHS, PathRuling, RulingOutcome};
use super::question::{WallAnswer, WallJudge, WallQuestion};
use super::strict::{KnownFacts, StrictReading};
use super::system::private_folder_above;
use crate::call::{Call, Caller, Code, Decision, Mode};
use crate::json::Raw;
use crate::paths::{CallerFolders, Links, path};
use crate::policy::rules::Rule;
use crate::policy::{Facts, Rulebook, Run, Shaped, Verdict};

/// The arguments that every access to a mount has in common: it names its path.
pub(super) const KNOWN_ARGUMENTS: &[&str] = &["dynamic"];
pub(super) const LOG_ONLY: &str = "log-only mode";

/// One caller's rules, in this process.
pub struct RulebookJudge<'a> {
    pub(super) rulebook: &'a Rulebook,
    pub(super) caller: Arc<Caller>,
    pub(super) folders: CallerFolders,
    /// Whether the gateway's own files are on the caller's disk.
    pub(super) shares_disk: bool,
    /// Whether an operator has stopped the caller's writes.
    pub writes_stopped: bool,
}

impl<'a> RulebookJudge<'a> {
    pub fn new(rulebook: &'a Rulebook, caller: Arc<Caller>) -> Self {
        let config = rulebook.config();
        let shares_disk = config.servers.get(config.built_in_server()).is_none_or(|server| server.is_local());
        let folders = caller.folders(Links::AsText);
        Self { rulebook, caller, folders, shares_disk, writes_stopped: false }
    }

    pub(super) fn is_log_only_for(&self, server: &str) -> bool {
        self.rulebook.config().mode_for(&self.caller, server) == Mode::LogOnly
    }

    /// A call of a file tool on one path alone. The walls see to protected paths themselves.
    pub(super) fn shape(&self, tool: &str, path: &str) -> Shaped {
        let arguments = Raw::of(&json!({ "paths": [path], "recursive": false, "platform": "linux" }));
        let server = self.rulebook.config().built_in_server().to_owned();
        let call = Call::tool(self.caller.clone(), server, tool.to_owned(), Some(arguments));
        let mut shaped = self.rulebook.shape(&call, None, Links::AsText);
        shaped.faults.retain(|fault| fault.code != Code::ProtectedPath);
        shaped
    }

    /// The decision on a call in a new run.
    pub(super) fn decide(&self, shaped: &Shaped) -> Verdict {
        self.rulebook.decide(shaped, Facts { run: &Run::default(), now: Timestamp::now(), approved: false })
    }

    /// The reading of the rules that `counts` picks, for all calls that share these arguments with this one.
    pub(super) fn read_strictly<'s>(
        &'s self,
        shaped: &'s Shaped,
        arguments: &[&str],
        private_folder: Option<&str>,
        counts: fn(&Rule) -> bool,
    ) -> StrictReading<'s> {
        let facts = Facts { run: &Run::default(), now: Timestamp::now(), approved: false };
        let (Some(action), Some(mut evaluation)) = (&shaped.action, self.rulebook.evaluation(shaped, &facts)) else {
            return StrictReading { lacks_permit: true, ..StrictReading::default() };
        };
        for pair in &mut evaluation.pairs {
            pair.rules.retain(|rule| counts(rule));
        }
        KnownFacts { action, arguments, private_folder }.read(&evaluation)
    }

    fn path_ruling(&self, path: &str) -> PathRuling {
        let mut ruling = if self.is_log_only_for(self.rulebook.config().built_in_server()) {
            PathRuling::all(RulingOutcome::Allowed, LOG_ONLY)
        } else {
            let mut read = self.ruling("read", path);
            // A mount that can be read can be listed.
            if read.outcome != RulingOutcome::Forbidden {
                let list = self.shape("list", path);
                read = forbidden(&self.read_strictly(&list, KNOWN_ARGUMENTS, None, Rule::is_forbid)).unwrap_or(read);
            }
            // What cannot be read cannot be mounted, so the rest would only be work.
            let change =
                |tool| if read.outcome == RulingOutcome::Forbidden { read.clone() } else { self.ruling(tool, path) };
            let (write, delete) = (change("write"), change("delete"));
            PathRuling { read, write, delete }
        };
        if self.writes_stopped && ruling.write.outcome != RulingOutcome::Forbidden {
            let cause = "an operator has stopped writes".to_owned();
            ruling.write = ActionRuling { outcome: ruling.write.outcome.min(RulingOutcome::WritesOff), cause };
        }
        ruling
    }

    fn ruling(&self, tool: &str, path: &str) -> ActionRuling {
        let workspace = self.caller.workspace.as_deref();
        let is_in_workspace = workspace.is_some_and(|folder| std::path::Path::new(path).starts_with(folder));
        let private_folder = private_folder_above(path.as_ref()).filter(|_| !is_in_workspace);
        let shaped = self.shape(tool, path);
        let reading = self.read_strictly(&shaped, KNOWN_ARGUMENTS, private_folder, |_| true);
        if let Some(ruling) = forbidden(&reading) {
            return ruling;
        }
        let unpermitted = ActionRuling { outcome: RulingOutcome::Unpermitted, cause: format!("no permit to {tool}") };
        if reading.lacks_permit && shaped.faults.is_empty() {
            return unpermitted;
        }
        // The strict reading can only close a path. Nothing is opened unless `decide` allows it.
        let verdict = self.decide(&shaped);
        let (outcome, cause) = match verdict.causes.iter().find(|cause| cause.refusal.code != Code::WritesOff) {
            Some(cause) if cause.refusal.code == Code::NoPermit => return unpermitted,
            Some(cause) => (RulingOutcome::Forbidden, cause.refusal.message.clone()),
            None if verdict.decision == Decision::Allow => (RulingOutcome::Allowed, policies(&reading.permits)),
            None => (RulingOutcome::WritesOff, "writes are switched off".to_owned()),
        };
        ActionRuling { outcome, cause }
    }
}

impl WallJudge for RulebookJudge<'_> {
    fn answer(&self, question: &WallQuestion) -> anyhow::Result<WallAnswer> {
        ensure!(question.paths.len() <= MAX_QUESTION_PATHS, "a question may hold at most {MAX_QUESTION_PATHS} paths");
        ensure!(question.paths.iter().all(|path| path::is_normal(path)), "each path must be absolute and normal");
        Ok(WallAnswer {
            rules: self.rulebook.digest().to_owned(),
            outline: question.outline.then(|| self.outline()).transpose()?,
            network: if question.network { self.network_rows() } else { Vec::new() },
            paths: question.paths.iter().map(|path| self.path_ruling(path)).collect(),
        })
    }
}

fn forbidden(reading: &StrictReading<'_>) -> Option<ActionRuling> {
    let cause = if !reading.forbids.is_empty() {
        format!("forbidden by {}", policies(&reading.forbids))
    } else if !reading.possible_forbids.is_empty() {
        format!("at times forbidden by {}", policies(&reading.possible_forbids))
    } else {
        return None;
    };
    Some(ActionRuling { outcome: RulingOutcome::Forbidden, cause })
}

/// As in "policies `a`, `b`".
pub(super) fn policies(ids: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let ids: Vec<_> = ids.into_iter().map(|id| format!("`{}`", id.as_ref())).collect();
    format!("{} {}", if ids.len() == 1 { "policy" } else { "policies" }, ids.join(", "))
}
