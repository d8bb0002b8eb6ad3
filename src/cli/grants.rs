//! `toolgate grant` and `grants`.

use std::io::Write;

use clap::Subcommand;
use serde::Deserialize;
use serde_json::{Value, json};
use toolgate_core::call::{CallId, Grant, Grantee};
use toolgate_core::text::visible;

use super::remote::{escaped, request};
use super::{Exit, Format, Options, print_json, table};

#[derive(clap::Args)]
pub struct GrantArgs {
    /// The user who gets the group, whichever agent acts for them
    #[arg(long, required_unless_present = "agent", conflicts_with = "agent")]
    user: Option<String>,
    /// The agent that gets the group, whomever it acts for
    #[arg(long)]
    agent: Option<String>,
    /// A group that the config lists under `grantable`
    #[arg(long)]
    group: String,
    /// For how long, as in 30m or 1h
    #[arg(long = "for", value_name = "TIME")]
    period: String,
    /// Why, for the journal
    #[arg(long)]
    reason: String,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(clap::Args)]
pub struct GrantsArgs {
    #[command(subcommand)]
    command: Option<GrantsCommand>,
    /// Only this user's
    #[arg(long, global = true)]
    user: Option<String>,
    /// Only this agent's
    #[arg(long, global = true)]
    agent: Option<String>,
    /// Only those of this group
    #[arg(long, global = true)]
    group: Option<String>,
    #[arg(long, value_enum, default_value_t, global = true)]
    format: Format,
}

#[derive(Subcommand)]
enum GrantsCommand {
    /// End one grant now, or all of a user, an agent or a group
    Revoke {
        /// The grant, as `toolgate grants` names it
        id: Option<String>,
        /// Why, for the journal
        #[arg(long)]
        reason: Option<String>,
    },
}

/// A response of any of the routes for grants. Each route sets only some of the members.
#[derive(Default, Deserialize)]
#[serde(default)]
struct GrantsResponse {
    granted: Option<Grant>,
    revoked: Vec<Grant>,
    grants: Option<Vec<Grant>>,
    suspended: Vec<CallId>,
    recorded: Option<bool>,
}

pub async fn grant(args: GrantArgs, options: &Options) -> anyhow::Result<Exit> {
    let GrantArgs { user, agent, group, period, reason, format } = args;
    period.parse::<toolgate_core::config::Period>().map_err(|cause| anyhow::anyhow!("`--for`: {cause}"))?;
    let body = json!({ "user": user, "agent": agent, "group": group, "for": period, "reason": reason });
    show(request(options, "/api/grants", Some(body)).await?, format)
}

pub async fn grants(args: GrantsArgs, options: &Options) -> anyhow::Result<Exit> {
    let GrantsArgs { command, user, agent, group, format } = args;
    let answer = match command {
        Some(GrantsCommand::Revoke { id, reason }) => {
            let is_id = id.as_ref().is_none_or(|id| id.parse::<CallId>().is_ok());
            anyhow::ensure!(is_id, "that is not the id of a grant: `toolgate grants` lists them");
            let body = json!({ "id": id, "user": user, "agent": agent, "group": group, "reason": reason });
            request(options, "/api/grants/revoke", Some(body)).await?
        }
        None => {
            let given = [("user", user), ("agent", agent), ("group", group)].into_iter();
            let query: Vec<_> = given.filter_map(|(key, value)| Some(format!("{key}={}", escaped(&value?)))).collect();
            request(options, &format!("/api/grants?{}", query.join("&")), None).await?
        }
    };
    show(answer, format)
}

fn show(answer: Value, format: Format) -> anyhow::Result<Exit> {
    if format == Format::Json {
        return print_json(&answer).map(|()| Exit::Fine);
    }
    let GrantsResponse { granted, revoked, grants, suspended, recorded } = GrantsResponse::deserialize(answer)?;
    let mut out = std::io::stdout().lock();
    let mut lines = Vec::from_iter(granted.map(|grant| format!("Granted {}.", grant.granted_group())));
    lines.extend(
        revoked.iter().map(|Grant { id, to, group, .. }| format!("Revoked the group {group} of {to} (grant {id}).")),
    );
    match grants {
        Some(grants) if grants.is_empty() => lines.push("No grant is in force.".to_owned()),
        Some(grants) => {
            table(&mut out, &["GRANT", "USER", "AGENT", "GROUP", "UNTIL", "BY", "REASON"], grants.iter().map(row))?
        }
        None => {}
    }
    lines.extend(
        suspended.iter().map(|id| format!("The grant {id} gives nothing, since `grantable` no longer allows it.")),
    );
    if recorded == Some(false) {
        lines.push("This holds now, but the journal cannot be written, so a restart would undo it.".to_owned());
    }
    lines.iter().try_for_each(|line| writeln!(out, "{}", visible(line)))?;
    Ok(Exit::Fine)
}

fn row(Grant { id, to, group, expires, by, reason, .. }: &Grant) -> Vec<String> {
    let (user, agent) = match to {
        Grantee::User(name) => (name.clone(), String::new()),
        Grantee::Agent(name) => (String::new(), name.clone()),
    };
    vec![id.to_string(), user, agent, group.clone(), format!("{expires:.0}"), by.clone(), reason.clone()]
}
