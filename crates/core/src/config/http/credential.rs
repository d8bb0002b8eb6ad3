//! Where an API's credential comes from, and where in a request it goes.

use http::HeaderName;
use http::header::AUTHORIZATION;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::{Secret, Text};

/// By default it is sent as `Authorization: Bearer …`.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct HttpCredential {
    /// The secret, usually as `${NAME}`.
    pub value: Option<Text>,
    /// A file that holds the secret. It is read again for each call.
    pub file: Option<Text>,
    /// The word before it, such as `token`.
    pub scheme: Option<String>,
    /// The header that carries it.
    pub header: Option<String>,
    /// The query parameter that carries it.
    pub query: Option<String>,
    /// The user whose password it is, for Basic authentication.
    pub user: Option<Text>,
}

/// The part of an HTTP request that carries the credential.
#[derive(Debug, Clone)]
pub enum CredentialCarrier {
    /// With the text that comes before the secret.
    Header(HeaderName, String),
    Query(String),
    Basic(Text),
}

impl CredentialCarrier {
    pub fn header(&self) -> Option<&HeaderName> {
        static BASIC: HeaderName = AUTHORIZATION;
        match self {
            Self::Header(name, _) => Some(name),
            Self::Query(_) => None,
            Self::Basic(_) => Some(&BASIC),
        }
    }
}

impl HttpCredential {
    pub fn secret(&self) -> Option<Secret> {
        self.value.clone().map(Secret::Value).xor(self.file.clone().map(|file| Secret::File { file }))
    }

    pub fn carrier(&self) -> Result<CredentialCarrier, String> {
        self.secret().ok_or("`credential` needs either `value` or `file`")?;
        let before = |scheme: &str| if scheme.is_empty() { String::new() } else { format!("{} ", scheme.trim()) };
        match (&self.header, self.scheme.as_deref(), &self.query, &self.user) {
            (header, scheme, None, None) => {
                let header = header.as_deref().unwrap_or("authorization");
                let name = header.parse().map_err(|_| format!("`{header}` is not a header's name"))?;
                let usual = if name == AUTHORIZATION { "Bearer" } else { "" };
                Ok(CredentialCarrier::Header(name, before(scheme.unwrap_or(usual))))
            }
            (None, None, Some(query), None) => Ok(CredentialCarrier::Query(query.clone())),
            (None, None, None, Some(user)) => Ok(CredentialCarrier::Basic(user.clone())),
            _ => {
                Err("`credential` goes in one place: a `header` with its `scheme`, a `query`, or with a `user`".into())
            }
        }
    }
}
