//! Where the journal is, how it is signed, and for how long it is kept.

use percent_encoding::percent_decode_str;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Period, Text};

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Journal {
    /// Records older than this are deleted. By default none is.
    pub keep: Option<Period>,
    /// The PEM file of the Ed25519 key that signs checkpoints. By default generated, and kept in the state folder.
    pub signing_key: Option<Text>,
    /// How often a checkpoint is signed, if there are new records.
    pub checkpoint_every: Period,
    /// Whether records hold each result as the agent got it, unless a tool's own setting says otherwise.
    pub record_result: bool,
}

impl Default for Journal {
    fn default() -> Self {
        Self { keep: None, signing_key: None, checkpoint_every: Period::seconds(60), record_result: false }
    }
}

/// The password in the URL of `store`, as written and as sent. The URL may name several hosts, which `Url` refuses.
pub(super) fn store_secrets(url: &Text) -> Vec<String> {
    let url = url.resolve().unwrap_or_default();
    let (credentials, rest) = url.trim().rsplit_once('@').unwrap_or(("", url.trim()));
    let parameters = rest.split(['?', '&']).filter_map(|parameter| parameter.strip_prefix("password="));
    let passwords = credentials.splitn(3, ':').nth(2).into_iter().chain(parameters);
    let forms = passwords.flat_map(|text| [text.to_owned(), percent_decode_str(text).decode_utf8_lossy().into_owned()]);
    let mut forms: Vec<_> = forms.collect();
    // A short password is removed only as part of the URL.
    forms.extend((!forms.is_empty()).then(|| url.trim().to_owned()));
    forms.retain(|form| form.len() >= 8);
    forms
}
