//! An upstream server: how to reach it, and how its tools are judged.

mod connection;

use std::collections::BTreeMap;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
pub use connection::{Auth, CallbackHost, ForwardedHeader, Grant, Isolation, OAuth, Protocol, Registration};
use schemars::JsonSchema;
use serde::Deserialize;

use super::value::from_text;
use super::{Binding, DeclaredTool, Period, Selector, Text, ToolPattern, ToolSettings};
use crate::call::Mode;

#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default, remote = "Self")]
pub struct Server {
    /// The program of a stdio server. `toolgate` is this very program.
    pub command: Option<Text>,
    pub args: Vec<Text>,
    /// Variables for the child, which inherits only a short base.
    pub env: BTreeMap<String, Text>,
    /// The folder that the child starts in. By default, the config's.
    pub cwd: Option<Text>,
    /// Confines the child, or the programs of `run`, on Linux.
    #[serde(deserialize_with = "super::sandbox::even_if_empty")]
    pub sandbox: Option<super::Sandbox>,
    /// The address of an HTTP server.
    pub url: Option<Text>,
    pub headers: BTreeMap<String, Text>,
    /// The caller's headers that are passed on with its calls.
    pub forward_headers: Vec<ForwardedHeader>,
    /// A PEM file of certificate authorities to trust besides the system's.
    pub ca: Option<Text>,
    /// The proxy's URL, or `none`. By default from `HTTPS_PROXY` and its kin, except for loopback.
    pub proxy: Option<Text>,
    pub auth: Option<Auth>,
    pub oauth: OAuth,
    /// Further `env` and header names whose values are secret.
    pub secrets: Vec<String>,
    /// How long a call may take. By default, 10 minutes.
    pub timeout: Option<Period>,
    /// How long the server may take to start and shake hands. By default, 1 minute.
    pub start_timeout: Option<Period>,
    pub protocol: Protocol,
    pub isolation: Isolation,
    /// How many children or sessions of their own callers may have at once. By default, 32 children or 1,024 sessions,
    /// and with `auth: oauth` 16,384.
    pub max_instances: Option<std::num::NonZeroU16>,
    /// How long a caller's own child or session is kept without calls. By default, 15 minutes.
    pub idle: Option<Period>,
    /// Whether the server may ask the caller's model. By default it may.
    pub sampling: Option<bool>,
    /// Whether the server may ask the caller's user. By default it may.
    pub elicitation: Option<bool>,
    /// Whether the server may ask for the caller's folders. By default it may, unless it would keep them for others.
    pub roots: Option<bool>,

    /// A plain HTTP API, whose tools the gateway runs itself.
    pub http: Option<super::Http>,
    /// Command tools by name. Each call starts a program.
    pub run: BTreeMap<String, super::CommandTool>,
    /// Playbooks by name: lists of calls that the gateway makes itself, each offered as one tool.
    pub playbooks: BTreeMap<String, super::Playbook>,

    /// Tools that the harness runs itself, by name. The gateway only decides on them.
    pub declare: BTreeMap<String, DeclaredTool>,
    /// Declares the built-in tools of the harnesses that `toolgate hook` serves.
    pub builtin: bool,
    /// With `builtin`: what further programs and wrappers do with their arguments, by name or by name and subcommand.
    pub programs: BTreeMap<String, super::DeclaredProgram>,

    pub mode: Option<Mode>,
    /// The folder that relative paths in arguments start from. Without it they are refused.
    pub root: Option<Text>,
    /// Whether its paths are this machine's. By default, true for a command or a loopback URL.
    pub local: Option<bool>,
    pub on_change: OnChange,
    /// Bindings for every tool that has the argument.
    pub resources: BTreeMap<Selector, Binding>,
    /// Labels that every call to this server adds to its run, unless the tool sets its own.
    pub labels: Vec<String>,
    /// Whether its tools reach outside, unless the tool says.
    pub external: Option<bool>,
    /// The kinds of secret that may go out in calls to it. `*` stands for any text.
    pub allow_findings: Vec<String>,
    /// Whether findings are removed from its results. By default, as `detection` says.
    pub redact_findings: Option<bool>,
    /// Who approves its held calls, unless the tool says.
    pub approvers: super::Approvers,
    /// Settings by tool name or glob. For each key the most specific wins.
    pub tools: BTreeMap<ToolPattern, ToolSettings>,
}

impl<'de> Deserialize<'de> for Server {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut server = Self::deserialize(deserializer)?;
        server.check_playbooks().map_err(serde::de::Error::custom)?;
        server.complete_declared().map_err(serde::de::Error::custom)?;
        server.http.iter().try_for_each(super::Http::check).map_err(serde::de::Error::custom)?;
        server.check().map_err(serde::de::Error::custom)?;
        Ok(server)
    }
}

impl Server {
    fn check(&self) -> Result<(), &'static str> {
        if self.sandbox.is_some() && self.command.is_none() && self.run.is_empty() {
            return Err("`sandbox` confines programs that toolgate starts, so it goes with `command` or `run`");
        }
        if self.is_sealed() {
            return self.check_sealed();
        }
        let for_url = !self.headers.is_empty()
            || !self.forward_headers.is_empty()
            || self.ca.is_some()
            || self.proxy.is_some()
            || self.auth.is_some();
        let for_command = !self.args.is_empty() || !self.env.is_empty() || self.cwd.is_some();
        match (&self.command, &self.url) {
            (Some(_), None) if for_url => {
                Err("`headers`, `forward_headers`, `ca`, `proxy` and `auth` go with `url`, not with `command`")
            }
            (None, Some(_)) if for_command => Err("`args`, `env` and `cwd` go with `command`, not with `url`"),
            (Some(_), None) | (None, Some(_)) => self.check_auth(),
            (None, None) if self.is_declared() => Ok(()),
            _ => Err(
                "a server needs either `command` or `url`, or else `http`, `run`, `playbooks`, `declare` or `builtin`",
            ),
        }
    }

    fn check_auth(&self) -> Result<(), &'static str> {
        match self.auth {
            None if self.oauth != OAuth::default() => Err("`oauth` needs `auth: oauth`"),
            None => Ok(()),
            Some(_) if self.headers.keys().any(|name| name.eq_ignore_ascii_case("authorization")) => {
                Err("a server takes either `auth: oauth` or an `Authorization` header")
            }
            Some(Auth::OAuth) => self.oauth.check(),
        }
    }

    /// Whether paths in its arguments name this machine's files. An address that cannot be read counts as local.
    pub fn is_local(&self) -> bool {
        self.local.unwrap_or_else(|| {
            let url = match &self.http {
                Some(http) if http.url.is_none() => return false,
                Some(http) => &http.url,
                None => &self.url,
            };
            let url = url.as_ref().and_then(|url| url::Url::parse(&url.resolve().ok()?).ok());
            url.as_ref().and_then(url::Url::host).is_none_or(|host| match host {
                url::Host::Domain(name) => name == "localhost" || name.ends_with(".localhost"),
                url::Host::Ipv4(address) => address.is_loopback() || address.is_unspecified(),
                url::Host::Ipv6(address) => address.is_loopback() || address.is_unspecified(),
            })
        })
    }

    /// Values that must appear in no result, record or log.
    pub fn configured_secrets(&self) -> Vec<String> {
        let is_secret =
            |name: &str| marks_secret(name) || self.secrets.iter().any(|other| other.eq_ignore_ascii_case(name));
        let mut found = Vec::from_iter(self.oauth.client_secret.as_ref().and_then(|secret| secret.resolve().ok()));
        for (name, text) in self.env.iter().chain(&self.headers) {
            let Ok(value) = text.resolve() else { continue };
            if is_secret(name) {
                // `Bearer abc` is as secret without its scheme.
                found.extend(value.split_once(' ').map(|(_, credential)| credential.trim().to_owned()));
                found.push(value);
            }
        }
        let named = self.env.values().chain(self.headers.values());
        for text in named.chain(&self.args).chain(&self.url).chain(&self.proxy) {
            found.extend(text.variables().filter(|name| is_secret(name)).filter_map(|name| std::env::var(name).ok()));
            let Some(url) = text.resolve().ok().and_then(|value| url::Url::parse(&value).ok()) else { continue };
            let decoded = |part| percent_encoding::percent_decode_str(part).decode_utf8_lossy().into_owned();
            let credential = url.password().unwrap_or(url.username());
            found.extend([decoded(credential), credential.to_owned()]);
            if credential.len() >= 8 {
                // The form in which Basic authentication sends it.
                let password = decoded(url.password().unwrap_or_default());
                found.push(STANDARD.encode(format!("{}:{password}", decoded(url.username()))));
            }
            found.extend(url.query_pairs().filter(|(name, _)| is_secret(name)).map(|(_, value)| value.into_owned()));
        }
        found.retain(|value| value.len() >= 8);
        found
    }
}

/// Whether the name of a header, variable or query parameter says that its value is secret.
pub fn marks_secret(name: &str) -> bool {
    const ENDINGS: &str = "authorization token key secret password passwd passphrase credential credentials cookie";
    let name = name.to_ascii_lowercase();
    let last_word = name.rsplit(['_', '-']).next().unwrap_or_default();
    ENDINGS.split(' ').any(|ending| name.ends_with(ending))
        || ["pat", "pass", "auth", "sig", "signature"].contains(&last_word)
}

/// What happens to a tool whose definition differs from its pin.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnChange {
    /// It is unlisted and refused until `toolgate sync`.
    #[default]
    Withhold,
    /// The pinned definition is served.
    Keep,
}

/// A server's name: lower-case letters, digits and `-`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ServerName(String);

impl ServerName {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for ServerName {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let fits = !name.is_empty() && name.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'-');
        if !fits {
            return Err(format!("the server name `{name}` may hold only a-z, 0-9 and `-`"));
        }
        Ok(Self(name.to_owned()))
    }
}

impl std::borrow::Borrow<str> for ServerName {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl std::fmt::Display for ServerName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&self.0)
    }
}

from_text!(ServerName, { "type": "string", "pattern": "^[a-z0-9-]+$" });
