//! `toolgate approvals`.

mod prompt;
mod text;

use std::io::{Write, stderr, stdout};

use anyhow::{bail, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
pub use text::ApprovalList;
use text::{HeldCall, StandingView};
use toolgate_core::call::{ApprovalScope, CallId};
use toolgate_core::catalog::quoted;

use super::remote::{escaped, request};
use super::{Exit, Format, Options, print_json};

#[derive(clap::Args)]
pub struct ApprovalsArgs {
    #[command(subcommand)]
    command: Option<ApprovalsCommand>,
    #[arg(long, value_enum, default_value_t, global = true)]
    format: Format,
}

#[derive(clap::Subcommand)]
enum ApprovalsCommand {
    /// List the calls that wait for a person
    List {
        /// Also those that were answered, spent or have expired lately
        #[arg(long)]
        all: bool,
        /// How many to show, the newest first
        #[arg(long, default_value_t = 100)]
        limit: usize,
    },
    /// Show one held call whole
    Show {
        /// [default: the call that waits]
        id: Option<String>,
    },
    /// Let a held call run
    Approve(ApproveArgs),
    /// Refuse a held call
    Reject {
        /// [default: the call that waits]
        id: Option<String>,
        /// Why, for the model and the journal
        #[arg(long)]
        reason: Option<String>,
    },
    /// List the approvals that were given for a run or a workspace
    Standing,
    /// End an approval that was given for a run or a workspace
    Forget {
        /// Its id, or a host, which ends every approval for that host
        #[arg(value_name = "ID|HOST")]
        approval: String,
        /// Why, for the journal
        #[arg(long)]
        reason: Option<String>,
    },
}

#[derive(clap::Args)]
struct ApproveArgs {
    /// [default: the call that waits]
    id: Option<String>,
    /// The tool's name, which an irreversible call needs
    #[arg(long, value_name = "TOOL")]
    confirm: Option<String>,
    /// Also cover later calls
    #[arg(long = "for", value_enum, value_name = "SCOPE")]
    scope: Option<ScopeOption>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ScopeOption {
    /// Those of this run with the same tool, resources and holding policies
    Run,
    /// Reads from this host in this workspace, also in later sessions
    Workspace,
}

pub async fn run(ApprovalsArgs { command, format }: ApprovalsArgs, options: &Options) -> anyhow::Result<Exit> {
    let answer = match command.unwrap_or(ApprovalsCommand::List { all: false, limit: 100 }) {
        ApprovalsCommand::List { all, limit } => {
            let state = if all { "all" } else { "pending" };
            Some(request(options, &format!("/api/approvals?state={state}&limit={limit}"), None).await?)
        }
        ApprovalsCommand::Show { id } => Some(held_call(id, false, options).await?),
        ApprovalsCommand::Approve(args) => approve(args, options).await?,
        ApprovalsCommand::Reject { id, reason } => reject(id, reason, options).await?,
        ApprovalsCommand::Standing => Some(request(options, "/api/standing-approvals", None).await?),
        ApprovalsCommand::Forget { approval, reason } => Some(forget(&approval, reason, options).await?),
    };
    let Some(answer) = answer else {
        writeln!(stderr(), "The call was not answered, and still waits.")?;
        return Ok(Exit::Found);
    };
    let out = &mut stdout().lock();
    if format == Format::Json {
        print_json(&answer)?;
    } else if answer.get("approvals").is_some() {
        text::list(out, serde_json::from_value(answer)?)?;
    } else if let Some(standing) = answer.get("standing") {
        text::standing(out, Vec::deserialize(standing)?)?;
    } else if let Some(forgotten) = answer.get("forgotten") {
        writeln!(out, "These calls need a person again:")?;
        text::standing(out, Vec::deserialize(forgotten)?)?;
    } else {
        text::show(out, serde_json::from_value(answer)?)?;
    }
    Ok(Exit::Fine)
}

/// The latest calls that wait for a person.
pub async fn waiting(options: &Options) -> anyhow::Result<ApprovalList> {
    Ok(serde_json::from_value(request(options, "/api/approvals?state=pending", None).await?)?)
}

fn route(id: &str, step: &str) -> String {
    format!("/api/approvals/{}{step}", escaped(id))
}

/// The held call with this id. Without one, the only call that waits, or the one that the person chooses.
/// With `covers_group`, calls that one approval covers together count as one.
async fn held_call(id: Option<String>, covers_group: bool, options: &Options) -> anyhow::Result<Value> {
    if let Some(id) = id {
        return request(options, &route(&id, ""), None).await;
    }
    let ApprovalList { total, approvals } = waiting(options).await?;
    let is_whole_group = |call: &HeldCall| {
        call.group.is_some() && total == approvals.len() && approvals.iter().all(|other| other.group == call.group)
    };
    let chosen = match approvals.as_slice() {
        [] => bail!("no call waits for approval"),
        [only] => only,
        [.., oldest] if covers_group && is_whole_group(oldest) => oldest,
        several if prompt::is_possible() => prompt::choose(several, &options.redactor)?,
        several => {
            let lines: Vec<_> = several.iter().map(|call| call.brief(&options.redactor)).collect();
            bail!("{total} calls wait for approval, so name one by its id:\n{}", lines.join("\n"));
        }
    };
    request(options, &route(&chosen.id, ""), None).await
}

/// The answer goes to the id and the digest of the call that was shown, so no later call can take its place.
async fn approve(args: ApproveArgs, options: &Options) -> anyhow::Result<Option<Value>> {
    let asks = args.id.is_none() && prompt::is_possible();
    let shown = held_call(args.id, args.scope.is_some(), options).await?;
    let id = HeldCall::deserialize(&shown)?.id;
    let scope = args.scope.map(|scope| match scope {
        ScopeOption::Run => ApprovalScope::Run,
        ScopeOption::Workspace => ApprovalScope::Workspace,
    });
    let given = prompt::Agreement { scope, confirm: args.confirm };
    let agreement = if asks { prompt::agree(HeldCall::deserialize(&shown)?, given)? } else { Some(given) };
    let Some(prompt::Agreement { scope, confirm }) = agreement else { return Ok(None) };
    let mut body = json!({ "digest": shown.get("digest"), "confirm": confirm });
    // A gateway of an earlier version refuses the key.
    if let Some((body, scope)) = body.as_object_mut().zip(scope) {
        body.insert("for".to_owned(), json!(scope));
    }
    request(options, &route(&id, "/approve"), Some(body)).await.map(Some)
}

async fn reject(id: Option<String>, reason: Option<String>, options: &Options) -> anyhow::Result<Option<Value>> {
    let asks = id.is_none() && prompt::is_possible();
    let call = HeldCall::deserialize(held_call(id, false, options).await?)?;
    let path = route(&call.id, "/reject");
    if asks && !prompt::confirm_rejection(call)? {
        return Ok(None);
    }
    request(options, &path, Some(json!({ "reason": reason }))).await.map(Some)
}

async fn forget(named: &str, reason: Option<String>, options: &Options) -> anyhow::Result<Value> {
    let ids = if named.parse::<CallId>().is_ok() {
        vec![named.to_owned()]
    } else {
        let listed = request(options, "/api/standing-approvals", None).await?;
        let listed = Vec::<StandingView>::deserialize(listed.get("standing").unwrap_or(&Value::Null))?;
        let host = format!("Host::{}", quoted(&named.to_lowercase()));
        listed.into_iter().filter(|it| it.resources.contains(&host)).map(|it| it.id).collect()
    };
    ensure!(!ids.is_empty(), "no approval stands for `{named}`: `toolgate approvals standing` shows those that do");
    let mut forgotten = Vec::new();
    for id in ids {
        let answer = request(options, &route(&id, "/forget"), Some(json!({ "reason": reason }))).await?;
        forgotten.extend(answer.get("forgotten").cloned());
    }
    Ok(json!({ "forgotten": forgotten }))
}
