//! One version of a project, as the solver compares it.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use toolgate_core::call::Caller;
use toolgate_core::catalog::{Action, ActionKind};
use toolgate_core::config::Config;
use toolgate_core::policy::rules::{ListedValues, Rule, RulePaths};
use toolgate_core::policy::{EntityStore, FileErrors, Rulebook, Sources};

use super::calendar::{Calendar, NamedTimes};

/// One version of a project, old or new, as the solver compares it.
pub struct Side {
    pub(super) rulebook: Rulebook,
    pub(super) sources: Sources,
    pub(super) directory: EntityStore,
    /// By the id of a rule.
    pub(super) named_paths: HashMap<String, BTreeSet<String>>,
    /// Whether its `forbid`s are invariants, which are held against calls but never refuse one themselves.
    pub(super) is_invariant: bool,
    /// The last one that was needed. Most actions need the same.
    pub(super) calendar: Mutex<Option<Arc<Calendar>>>,
}

/// The caller of a symbolic call: one configured agent, or anyone with a token.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum SymbolicCaller {
    /// An agent with a key, which the config describes in full.
    Listed(String),
    /// Anyone whom an issuer vouches for.
    Token,
}

impl std::fmt::Display for SymbolicCaller {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Listed(name) => write!(f, "the agent {name}"),
            Self::Token => f.write_str("a caller with a token"),
        }
    }
}

impl Side {
    pub fn load(config: Config) -> Result<Self, FileErrors> {
        let sources = Sources::read(&config)?;
        Self::compile(Arc::new(config), sources)
    }

    pub(super) fn compile(config: Arc<Config>, sources: Sources) -> Result<Self, FileErrors> {
        let rulebook = Rulebook::compile(config, &sources)?;
        let directory = EntityStore::load(&sources.entities, rulebook.schema(), rulebook.catalog())?;
        let listed = ListedValues::of(&directory);
        let named_paths =
            rulebook.rules().iter().map(|rule| (rule.id.clone(), RulePaths::of(rule, &listed).named)).collect();
        Ok(Self { rulebook, sources, directory, named_paths, is_invariant: false, calendar: Mutex::default() })
    }

    pub(super) fn config(&self) -> &Config {
        self.rulebook.config()
    }

    pub(super) fn callers(&self) -> Vec<SymbolicCaller> {
        let config = self.config();
        let has_tokens = !config.issuers.is_empty();
        if config.agents.is_empty() && !has_tokens {
            return vec![SymbolicCaller::Listed(Caller::local().agent.id)];
        }
        let keyed = config.agents.iter().filter(|(_, agent)| !has_tokens || agent.has_key());
        let listed = keyed.map(|(name, _)| SymbolicCaller::Listed(name.clone()));
        listed.chain(has_tokens.then_some(SymbolicCaller::Token)).collect()
    }

    /// This side's version of an action of either side.
    pub(super) fn counterpart(&self, action: &Action) -> Option<&Arc<Action>> {
        let catalog = self.rulebook.catalog();
        match action.kind {
            ActionKind::Tool => catalog.tool(&action.server, &action.name),
            ActionKind::Resources => Some(&catalog.server(&action.server)?.resources),
            ActionKind::Prompts => Some(&catalog.server(&action.server)?.prompts),
        }
    }

    /// The rules whose scope fits the action, whichever effect a call of it has.
    pub(super) fn rules_for(&self, action: &Action) -> Vec<&Rule> {
        let entities: Vec<_> = action.effects().filter_map(|effect| self.directory.action(action, effect)).collect();
        self.rulebook.rules().iter().filter(|rule| entities.iter().any(|entity| rule.fits_action(entity))).collect()
    }

    pub(super) fn reads(&self, path: &[&str]) -> bool {
        self.rulebook.rules().iter().any(|rule| rule.reads.needs(path))
    }

    /// Whether the rule reads `context.local`, and the other side has another zone for that.
    pub(super) fn reads_another_clock(&self, rule: &Rule, other: &Self) -> bool {
        rule.reads.needs(&["local"]) && self.config().timezone != other.config().timezone
    }

    pub(super) fn calendar_for(&self, named: NamedTimes) -> Arc<Calendar> {
        let mut last = self.calendar.lock().unwrap_or_else(PoisonError::into_inner);
        last.take_if(|calendar| calendar.named != named);
        last.get_or_insert_with(|| Arc::new(Calendar::of(named))).clone()
    }

    /// The paths for which a call on a folder above them is judged too, on account of this rule.
    pub(super) fn paths_named_by(&self, rule: &Rule) -> impl Iterator<Item = &str> {
        self.named_paths.get(&rule.id).into_iter().flatten().map(String::as_str)
    }

    /// Whether paths in an action's arguments mean the same on both sides.
    pub(super) fn has_root_of(&self, other: &Self, server: &str) -> bool {
        let root = |side: &Self| side.config().servers.get(server).and_then(|server| server.root.clone());
        root(self) == root(other)
    }

    /// Whether the harness runs its tools. `protect` then holds even where the server is not local.
    pub(super) fn is_declared(&self, server: &str) -> bool {
        self.config().servers.get(server).is_some_and(toolgate_core::config::Server::is_declared)
    }

    pub(super) fn is_local(&self, server: &str) -> bool {
        self.config().servers.get(server).is_some_and(toolgate_core::config::Server::is_local)
    }
}
