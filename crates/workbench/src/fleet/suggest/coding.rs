//! Kinds of a coding agent's work that a draft names as a whole, since the next day brings other files and commands.

use toolgate_core::call::Effect;
use toolgate_core::catalog::{Action, quoted};
use toolgate_core::config::{Config, is_built_in};
use toolgate_core::json::Json;
use toolgate_core::paths::path;
use toolgate_core::policy::rules::Rule;
use toolgate_core::policy::{Resource, Shaped};
use toolgate_core::sql::{SqlAccess, SqlObjectKind};
use toolgate_core::text::is_among;

use super::grants::SuggestedPermit;
use super::scopes::{ResourceScope, is_broad};
use crate::starter;

/// The files that these read need permits of their own, so while they only read, one is as safe as another.
const FILE_UTILITIES: &str = "[ awk basename cat cd cmp column comm cut date diff dirname du echo false file find grep \
    head jq ls nl printf pwd realpath rg sed seq sleep sort stat tail test timeout tr tree true uniq wc which xargs";
/// The same for writing. None of these can run another program.
const FILE_CHANGERS: &str = "chmod cp mkdir mv rm rmdir tee touch";
/// How many different utilities an agent must have run to get them all.
pub(super) const UTILITIES_FOR_ALL: usize = 5;
const BUILD_TOOLS: &str = "bun bunx cargo gh git go gradle make mvn node npm npx pip pip3 pnpm poetry pytest python \
    python3 ruff tsc uv yarn";
/// Subcommands that send work to others. Running a program says nothing about these.
const PUBLISHING: &str = "deploy publish push release upload";

/// The share of an action's calls that one permit is drafted for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum UsageKind {
    All,
    ReadingProgram,
    WritingProgram,
    PublishingProgram,
    Registry,
    Provider,
    /// What its queries do with tables in one way.
    Sql(SqlAccess),
    SqlFunction,
}

impl UsageKind {
    pub(super) fn of(part: &Shaped, is_built_in: bool) -> Self {
        let is_shell = is_built_in && part.action.as_ref().is_some_and(|action| action.name == "shell");
        let subcommand = part.arguments.get("subcommand").and_then(Json::as_str).unwrap_or_default();
        match part.effect {
            _ if part.is_provider_read() => Self::Provider,
            _ if part.is_registry_read() => Self::Registry,
            _ if !is_shell => Self::All,
            _ if part.arguments.get("network_write") == Some(&Json::Bool(true)) => Self::PublishingProgram,
            Effect::Read => Self::ReadingProgram,
            _ if is_among(subcommand, PUBLISHING) => Self::PublishingProgram,
            _ => Self::WritingProgram,
        }
    }

    /// The share of one resource, where a query says how that is used.
    pub(super) fn of_resource(resource: &Resource) -> Option<Self> {
        let (kind, access) = resource.as_sql()?;
        Some(if kind == SqlObjectKind::Function { Self::SqlFunction } else { Self::Sql(access) })
    }

    /// What keeps a permit to this share. A program's reads are kept so by their effect.
    pub(super) fn condition(self) -> Option<String> {
        let publishes = || {
            let words: Vec<_> = PUBLISHING.split(' ').map(quoted).collect();
            format!("context.input.network_write || [{}].contains(context.input.subcommand)", words.join(", "))
        };
        match self {
            Self::All | Self::ReadingProgram | Self::SqlFunction => None,
            Self::Sql(access) => Some(format!("context.access == {}", quoted(access.as_str()))),
            Self::WritingProgram => Some(format!("!({})", publishes())),
            Self::PublishingProgram => Some(publishes()),
            Self::Registry => Some("context.input.registry".to_owned()),
            Self::Provider => Some("context.input.provider".to_owned()),
        }
    }
}

pub(super) fn is_built_in_tool(action: &Action, config: &Config) -> bool {
    action.server == config.built_in_server() && is_built_in(&action.name)
}

/// Whether a condition on this argument of a built-in tool or a network request would fit the next call.
pub(super) fn is_steady_argument(action: &Action, name: &str) -> bool {
    if action.name == "shell" { name == "unsandboxed" } else { matches!(name, "dynamic" | "name") }
}

/// The coding policy's forbid on `.env` files and keys, if a permit opens the whole workspace and no rule has its id.
pub(super) fn secret_files_rule(permits: &[SuggestedPermit], kept: &[&Rule], config: &Config) -> Option<String> {
    const ID: &str = "env-files-and-keys";
    let opens_workspace = permits.iter().any(|permit| permit.scopes.contains(&ResourceScope::folder(".")));
    let rule = starter::coding::rule_text(ID).filter(|_| opens_workspace && kept.iter().all(|rule| rule.id != ID))?;
    let rule = rule.replace("\"harness/", &format!("\"{}/", config.built_in_server()));
    Some(format!("\n// Added because the draft permits the whole workspace.\n{rule}\n"))
}

pub(super) fn file_utilities() -> impl Iterator<Item = ResourceScope> {
    FILE_UTILITIES.split_whitespace().map(|name| ResourceScope::exactly("Program", name))
}

pub(super) fn file_changers() -> impl Iterator<Item = ResourceScope> {
    FILE_CHANGERS.split(' ').map(|name| ResourceScope::exactly("Program", name))
}

/// The caller's workspace, if it is known and holds this resource of a built-in tool.
pub(super) fn workspace_scope(call: &Shaped, resource: &Resource) -> Option<ResourceScope> {
    let path = resource.as_path()?;
    let holds = |folder: &&str| !is_broad(folder) && (path == *folder || path::below(path, folder).is_some());
    let workspace = call.caller.workspace.as_ref().filter(|workspace| call.caller.home.as_ref() != Some(*workspace))?;
    let mut spellings = call.caller.real_workspace.iter().chain([workspace]).map(String::as_str);
    spellings.find(holds).map(|_| ResourceScope::folder("."))
}

/// Whether a call only uses common programs on the workspace. Nearly every coding session reads the web, so such a
/// call is drafted even after untrusted text: that text cannot add a host, another folder or another program this way.
pub(super) fn is_local_work(call: &Shaped, config: &Config) -> bool {
    call.judged().filter(|part| part.alias_words.is_empty()).all(|part| {
        let is_local = |resource: &Resource| match resource.type_name() {
            "Program" => [FILE_UTILITIES, FILE_CHANGERS, BUILD_TOOLS].iter().any(|list| is_among(resource.id(), list)),
            _ => workspace_scope(call, resource).is_some(),
        };
        part.action.as_ref().is_some_and(|action| is_built_in_tool(action, config))
            && UsageKind::of(part, true) != UsageKind::PublishingProgram
            && part.resources.iter().all(is_local)
    })
}
