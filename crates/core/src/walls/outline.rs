//! Reads from a caller's rules where on a disk their answers can change.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Context;

use super::FileAccess;
use super::areas::{Area, AreaReader, TestedAreas, compares_resource, named_by};
use super::judge::{KNOWN_ARGUMENTS, RulebookJudge};
use super::question::{GuardedPath, RuleOutline};
use super::strict::KnownFacts;
use crate::config::{OwnPath, Secrecy};
use crate::paths::path::PathAttribute;
use crate::policy::entity_type;
use crate::policy::rules::{Rule, RulePaths, entity_literals};

const NO_BUILT_IN_SERVER: &str = "the walls come from the rules on a harness's built-in tools, and the config has none: \
                                  add `harness: { builtin: true }` to `servers`";

impl RulebookJudge<'_> {
    pub(super) fn outline(&self) -> anyhow::Result<RuleOutline> {
        let config = self.rulebook.config();
        let mut outline = RuleOutline::default();
        let read =
            ["read", "list", "write", "delete"].into_iter().try_for_each(|tool| self.add_rules(tool, &mut outline));
        if self.is_log_only_for(config.built_in_server()) {
            // The named paths stay, since only those are shown in the host's `/tmp`.
            outline = RuleOutline { log_only: true, named: outline.named, ..RuleOutline::default() };
        } else {
            read?;
            outline.protect = self.protect_patterns();
        }
        if self.shares_disk {
            let mut own = config.own_paths();
            // The files that links in the policies' folder lead to.
            for (path, what) in self.rulebook.own_files.public_paths().collect::<BTreeSet<_>>() {
                if !own.iter().any(|known| PathBuf::from(path).starts_with(&known.path)) {
                    own.push(OwnPath { path: path.into(), what, secrecy: Secrecy::Public });
                }
            }
            outline.own = own.iter().map(GuardedPath::from).collect();
        }
        Ok(outline)
    }

    fn add_rules(&self, tool: &str, outline: &mut RuleOutline) -> anyhow::Result<()> {
        let shaped = self.shape(tool, "/");
        let action = shaped.action.as_deref().context(NO_BUILT_IN_SERVER)?;
        let entity = self.rulebook.directory().action(action, shaped.effect).context(NO_BUILT_IN_SERVER)?;
        let reader = AreaReader { folders: &self.folders, action: entity, is_confined: self.caller.confined };
        let known = KnownFacts { action, arguments: KNOWN_ARGUMENTS, private_folder: None };
        let (mut of_permits, mut of_forbids) = (TestedAreas::default(), TestedAreas::default());
        let mut permitted = Area::default();
        for (rule, paths) in self.rulebook.rules_for(&shaped) {
            let condition = rule.policy.condition_ref();
            let extent = reader.extent(condition, true);
            if extent.0.is_empty() || (tool == "list" && !rule.is_forbid()) {
                continue;
            }
            self.add_paths(rule, paths, outline);
            outline.compares_paths |= compares_resource(condition);
            let mut tested = TestedAreas::default();
            reader.collect(condition, &Area::everywhere(), !rule.is_forbid(), &mut tested);
            for note in notes_on(rule, &known, !tested.all.0.is_empty()) {
                if !outline.notes.contains(&note) {
                    outline.notes.push(note);
                }
            }
            let of_effect = if rule.is_forbid() { &mut of_forbids } else { &mut of_permits };
            of_effect.all.add(tested.all);
            of_effect.helping.add(tested.helping);
            if !rule.is_forbid() {
                permitted.add(extent);
            }
        }
        if tool == "read" {
            // A forbid's exception opens a file only where there is a permit.
            outline.opening.extend(of_forbids.helping.within(&permitted).0);
            outline.opening.extend(of_permits.helping.0);
        }
        if tool == "write" {
            outline.writable.extend(permitted.0);
        }
        outline.tested.extend(of_permits.all.0.into_iter().chain(of_forbids.all.0));
        outline.named.extend(outline.tested.iter().chain(&outline.opening).cloned());
        Ok(())
    }

    fn add_paths(&self, rule: &Rule, paths: &RulePaths, outline: &mut RuleOutline) {
        let literals = entity_literals(rule.policy.condition_ref()).map(|(uid, _)| uid);
        let literals = literals.filter(|uid| *uid.entity_type() == entity_type("Path")).map(|uid| uid.eid().as_ref());
        let listed = paths.named.iter().map(String::as_str).filter(|path| !path.ends_with("/*"));
        let of_paths = paths.tests.iter().filter(|test| test.attribute == PathAttribute::Path);
        let in_patterns = of_paths.filter_map(|test| named_by(test.pattern.as_ref()?));
        outline.named.extend(literals.chain(listed).chain(in_patterns).flat_map(|id| self.folders.resolve(id)));
        outline.tests.extend(paths.tests.iter().cloned());
    }

    /// With the caller's home in place of `~`, and the gateway's too where they share a disk.
    fn protect_patterns(&self) -> Vec<String> {
        let own_home = std::env::home_dir().filter(|_| self.shares_disk);
        let homes: BTreeSet<_> =
            self.caller.home.as_deref().into_iter().chain(own_home.iter().flat_map(|it| it.to_str())).collect();
        let mut patterns = Vec::new();
        for pattern in self.rulebook.config().protect.iter().map(|pattern| pattern.as_str()) {
            match pattern.strip_prefix('~') {
                Some(rest) if rest.is_empty() || rest.starts_with('/') => {
                    patterns.extend(homes.iter().map(|home| globset::escape(home.trim_end_matches('/')) + rest));
                }
                Some(_) => {}
                None => patterns.push(pattern.to_owned()),
            }
        }
        patterns
    }
}

fn notes_on(rule: &Rule, known: &KnownFacts<'_>, tests_names: bool) -> impl Iterator<Item = String> {
    let id = &rule.id;
    let reading =
        if rule.is_forbid() { "closes all that it could forbid" } else { "opens only what it always permits" };
    let unknown = known.unknown_read(&rule.reads);
    let unknown = unknown.map(|what| format!("Policy `{id}` depends on {what}. A mount cannot, so it {reading}."));
    let approval = rule.reads.needs(&["approved"]).then(|| {
        format!("Policy `{id}` asks for an approval. A mount cannot, so the files that need one stay closed.")
    });
    let names =
        tests_names.then(|| format!("Policy `{id}` tests names. Mounts follow it for the files that exist now."));
    unknown.into_iter().chain(approval).chain(names)
}

impl From<&OwnPath> for GuardedPath {
    fn from(OwnPath { path, what, secrecy }: &OwnPath) -> Self {
        let (access, is_folder) = match secrecy {
            Secrecy::Public => (FileAccess::Read, path.extension().is_none()),
            Secrecy::SecretFile => (FileAccess::Hidden, false),
            Secrecy::SecretFolder => (FileAccess::Hidden, true),
        };
        Self { path: path.clone(), access, is_folder, cause: format!("toolgate's own {what}") }
    }
}
