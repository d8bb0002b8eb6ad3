//! A registry, as the start of its URLs. A mirror may share its host with anything else.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use url::Url;

/// One registry that a tool is set to use.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Registry {
    pub kind: RegistryKind,
    pub prefix: UrlPrefix,
    /// The value of the header. It is never written to the cache.
    #[serde(skip)]
    pub authorization: Option<String>,
}

/// How a registry says where its files are.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum RegistryKind {
    /// They are below its own URL, or it redirects to them.
    Plain,
    /// A Python index, whose pages link to them.
    SimpleIndex,
    /// A cargo index, whose `config.json` names their host.
    CargoIndex,
}

impl Registry {
    pub(super) fn new(kind: RegistryKind, url: &Url) -> Option<Self> {
        Some(Self { kind, prefix: UrlPrefix::new(url)?, authorization: None })
    }

    pub(super) fn parse(kind: RegistryKind, url: &str) -> Option<Self> {
        Self::new(kind, &Url::parse(url.trim()).ok()?)
    }
}

/// An HTTP URL that stands for all below it. Its path ends in a slash, and it has no login, query or fragment.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(super) struct UrlPrefix(Url);

impl UrlPrefix {
    pub(super) fn new(url: &Url) -> Option<Self> {
        let path = url.path().trim_end_matches('/');
        let text = format!("{}{path}/", url.origin().ascii_serialization());
        Url::parse(&text).ok().filter(|url| matches!(url.scheme(), "http" | "https")).map(Self)
    }

    pub(super) fn url(&self) -> &Url {
        &self.0
    }

    pub(super) fn covers(&self, url: &Url) -> bool {
        self.rest_of(url).is_some()
    }

    /// The path below the prefix, unless a server could read it as leading out again.
    pub(super) fn rest_of<'a>(&self, url: &'a Url) -> Option<&'a str> {
        let is_itself = self.0.path().strip_suffix('/') == Some(url.path());
        let rest = if is_itself { "" } else { url.path().strip_prefix(self.0.path())? };
        let climbs = percent_decode_str(rest).decode_utf8_lossy().split(['/', '\\', ';']).any(|step| step == "..");
        (url.origin() == self.0.origin() && !climbs).then_some(rest)
    }
}

impl TryFrom<String> for UrlPrefix {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Url::parse(&text).ok().as_ref().and_then(Self::new).ok_or("not an HTTP URL")
    }
}

impl From<UrlPrefix> for String {
    fn from(prefix: UrlPrefix) -> Self {
        prefix.0.into()
    }
}

/// The user and password that stood in a URL.
pub(super) struct UrlLogin {
    pub authorization: String,
    /// The password, or the user where that stands alone, as a token does.
    pub secret: String,
}

pub(super) fn take_login(url: &mut Url) -> Option<UrlLogin> {
    let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let (user, password) = (decoded(url.username()), decoded(url.password().unwrap_or_default()));
    url.set_password(None).and_then(|()| url.set_username("")).ok()?;
    let authorization = basic(&user, &password);
    let secret = if password.is_empty() { user } else { password };
    (!secret.is_empty()).then_some(UrlLogin { authorization, secret })
}

pub(super) fn basic(user: &str, password: &str) -> String {
    format!("Basic {}", STANDARD.encode(format!("{user}:{password}")))
}

/// Whether any URL in a settings file has a login.
pub(super) fn has_login(text: &str) -> bool {
    text.split("://").skip(1).any(|rest| rest.split(['/', ' ', '\n']).next().is_some_and(|host| host.contains('@')))
}
