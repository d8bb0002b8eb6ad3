//! `toolgate approvals`.

use std::io::Write;

use serde::Deserialize;
use serde_json::json;
use toolgate_core::text::{visible, visible_json};

use super::remote::{escaped, request};
use super::{Exit, Format, Options, print_json, table};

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
    Show { id: String },
    /// Let a held call run once
    Approve {
        id: String,
        /// The tool's name, which an irreversible call needs
        #[arg(long, value_name = "TOOL")]
        confirm: Option<String>,
    },
    /// Refuse a held call
    Reject {
        id: String,
        /// Why, for the model and the journal
        #[arg(long)]
        reason: Option<String>,
    },
}

/// A held call, as the admin API describes it.
#[derive(Deserialize)]
struct HeldCall {
    id: String,
    state: String,
    expires: jiff::Timestamp,
    run: String,
    agent: String,
    user: Option<String>,
    chain: Vec<String>,
    task: Option<String>,
    server: String,
    tool: String,
    effect: String,
    resources: Option<Vec<String>>,
    arguments: Option<String>,
    arguments_bytes: usize,
    #[serde(default)]
    has_extras: bool,
    extras: Option<String>,
    whole: bool,
    has_secret: bool,
    message: String,
    labels: Vec<String>,
    repeats: Option<String>,
    needs: ApprovalNeeds,
    given: Vec<Approver>,
}

/// What a held call needs in order to be approved.
#[derive(Deserialize)]
struct ApprovalNeeds {
    count: usize,
    passkey: bool,
    confirm: Option<String>,
}

/// A person who has approved a held call.
#[derive(Deserialize)]
struct Approver {
    by: String,
}

/// The admin API's list of held calls.
#[derive(Deserialize)]
struct ApprovalList {
    total: usize,
    approvals: Vec<HeldCall>,
}

pub async fn run(ApprovalsArgs { command, format }: ApprovalsArgs, options: &Options) -> anyhow::Result<Exit> {
    let path = |id: &str, step: &str| format!("/api/approvals/{}{step}", escaped(id));
    let (path, body) = match command.unwrap_or(ApprovalsCommand::List { all: false, limit: 100 }) {
        ApprovalsCommand::List { all: true, limit } => (format!("/api/approvals?state=all&limit={limit}"), None),
        ApprovalsCommand::List { all: false, limit } => (format!("/api/approvals?state=pending&limit={limit}"), None),
        ApprovalsCommand::Show { id } => (path(&id, ""), None),
        ApprovalsCommand::Approve { id, confirm } => {
            let shown = request(options, &path(&id, ""), None).await?;
            (path(&id, "/approve"), Some(json!({ "digest": shown.get("digest"), "confirm": confirm })))
        }
        ApprovalsCommand::Reject { id, reason } => (path(&id, "/reject"), Some(json!({ "reason": reason }))),
    };
    let answer = request(options, &path, body).await?;
    let out = &mut std::io::stdout().lock();
    match format {
        Format::Json => print_json(&answer)?,
        Format::Text if answer.get("approvals").is_some() => list(out, serde_json::from_value(answer)?)?,
        Format::Text => show(out, serde_json::from_value(answer)?)?,
    }
    Ok(Exit::Fine)
}

fn list(out: &mut impl Write, ApprovalList { total, approvals }: ApprovalList) -> std::io::Result<()> {
    if total == 0 {
        return writeln!(out, "no call waits for approval");
    }
    let left_out = total.saturating_sub(approvals.len());
    let rows = approvals.into_iter().map(|it| {
        let arguments = it.arguments.filter(|arguments| it.whole && !it.has_extras && arguments.len() <= 200);
        let arguments = arguments.unwrap_or_else(|| format!("see `toolgate approvals show {}`", it.id));
        let tool = format!("{}/{}", it.server, it.tool);
        vec![it.id, it.state, it.agent, it.user.unwrap_or_else(|| "-".to_owned()), tool, it.effect, arguments]
    });
    table(out, &["ID", "STATE", "AGENT", "FOR", "TOOL", "EFFECT", "ARGUMENTS"], rows)?;
    if left_out > 0 { writeln!(out, "and {left_out} more: raise `--limit`") } else { Ok(()) }
}

fn show(out: &mut impl Write, it: HeldCall) -> std::io::Result<()> {
    let given: Vec<_> = it.given.iter().map(|given| given.by.as_str()).collect();
    let passkey = if it.needs.passkey { ", with a passkey" } else { "" };
    let confirm = it.needs.confirm.map(|tool| format!(", with --confirm {tool}")).unwrap_or_default();
    let note = match (it.whole, it.has_secret) {
        (false, _) => "These are the arguments as the journal keeps them, redacted or cut.",
        (true, true) => "The call holds one of the gateway's own secrets, shown as [redacted].",
        (true, false) => "",
    };
    let mut rows = vec![
        ("approval", format!("{} is {}", it.id, it.state)),
        ("agent", it.agent),
        ("through", it.chain.join(", ")),
        ("for", it.user.unwrap_or_default()),
        ("run", it.run),
        ("task", it.task.unwrap_or_default()),
        ("labels", it.labels.join(", ")),
        ("tool", format!("{}/{} ({})", it.server, it.tool, it.effect)),
    ];
    rows.extend(it.resources.into_iter().flatten().map(|resource| ("resource", resource)));
    rows.extend([
        ("arguments", visible_json(&it.arguments.unwrap_or_default()).into_owned()),
        ("size", format!("{} bytes", it.arguments_bytes)),
        ("sent with", visible_json(&it.extras.unwrap_or_default()).into_owned()),
        ("note", note.to_owned()),
        ("repeats", it.repeats.map(|call| format!("the identical call {call} was made already")).unwrap_or_default()),
        ("why", it.message),
        ("needs", format!("{} to approve{passkey}{confirm}", it.needs.count)),
        ("given by", given.join(", ")),
        ("expires", format!("{:.0}", it.expires)),
    ]);
    let mut filled = rows.iter().filter(|(_, value)| !value.is_empty());
    filled.try_for_each(|(name, value)| writeln!(out, "{name:<10} {}", visible(value)))
}
