//! The harness's own sign-in, which is the one credential that goes to the provider as it is.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use http::HeaderMap;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH};
use parking_lot::Mutex;
use toolgate_core::digest;
use toolgate_core::json::Raw;

use super::headers;
use super::upload::{BodyText, Upload};

const MAX_RENEWED: usize = 64;
const RENEWAL_FIELDS: [&str; 6] =
    ["grant_type", "refresh_token", "refresh_reason", "client_id", "client_secret", "scope"];

/// The digests of the tokens that the session began with, and of those that the provider has given for them.
pub(super) struct SignInTokens {
    first: Vec<[u8; 32]>,
    renewed: Mutex<VecDeque<[u8; 32]>>,
}

impl SignInTokens {
    pub(super) fn new<'a>(tokens: impl Iterator<Item = &'a String>) -> Self {
        Self { first: tokens.map(digest::bytes).collect(), renewed: Mutex::default() }
    }

    pub(super) fn contains(&self, token: &str) -> bool {
        let token = digest::bytes(token);
        self.first.contains(&token) || self.renewed.lock().contains(&token)
    }

    /// Whether the body is an OAuth refresh of this sign-in, and nothing else.
    pub(super) fn is_renewal(&self, media_type: &str, body: &BodyText) -> bool {
        let Some(fields) = fields(media_type, body) else { return false };
        fields.keys().all(|name| RENEWAL_FIELDS.contains(&name.as_str()))
            && fields.get("grant_type").is_some_and(|grant| grant == "refresh_token")
            && fields.get("refresh_token").is_some_and(|token| self.contains(token))
    }

    /// Takes the tokens from the answer to a renewal.
    pub(super) fn learn(&self, answer: Bytes) {
        let Ok(answer) = Raw::parse(answer, 16).and_then(|answer| answer.to_object()) else { return };
        let mut renewed = self.renewed.lock();
        for token in ["access_token", "refresh_token"].into_iter().filter_map(|name| answer.string(name)) {
            renewed.push_front(digest::bytes(token));
        }
        renewed.truncate(MAX_RENEWED);
    }
}

/// The same renewal with another refresh token.
pub(super) fn renewal_with(token: String, headers: &mut HeaderMap, upload: Upload) -> Upload {
    let media_type = headers::media_type(headers);
    let Some(mut fields) = fields(&media_type, &upload.text(headers)) else { return upload };
    fields.insert("refresh_token".to_owned(), token);
    let body = match media_type.as_str() {
        "application/json" => Raw::of(&fields).bytes().clone(),
        _ => url::form_urlencoded::Serializer::new(String::new()).extend_pairs(&fields).finish().into(),
    };
    headers.remove(CONTENT_ENCODING);
    headers.insert(CONTENT_LENGTH, body.len().into());
    Upload::whole(body)
}

/// `None` when a field is given twice.
fn fields(media_type: &str, body: &BodyText) -> Option<BTreeMap<String, String>> {
    const MAX_BYTES: usize = 16 << 10;
    let text = body.whole().filter(|text| text.len() <= MAX_BYTES)?;
    match media_type {
        "application/json" => {
            let object = body.json()?.to_object().ok()?;
            object.iter().map(|(name, value)| Some((name.to_owned(), value.decode().ok()?))).collect()
        }
        "application/x-www-form-urlencoded" => {
            let pairs = url::form_urlencoded::parse(text);
            let fields: BTreeMap<_, _> = pairs.into_owned().collect();
            (fields.len() == pairs.count()).then_some(fields)
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_harnesss_own_token_is_renewed() {
        let tokens = SignInTokens::new(["own".to_owned()].iter());
        let renews = |media_type: &str, body: &'static str| {
            tokens.is_renewal(media_type, &BodyText { bytes: body.into(), is_whole: true, is_present: true })
        };
        let form = "application/x-www-form-urlencoded";
        assert!(renews("application/json", r#"{"grant_type":"refresh_token","refresh_token":"own"}"#));
        assert!(renews(form, "grant_type=refresh_token&refresh_token=own&client_id=a"));
        assert!(!renews(form, "grant_type=refresh_token&refresh_token=other"));
        assert!(!renews(form, "grant_type=refresh_token&refresh_token=other&refresh_token=own"));
        assert!(!renews(form, "grant_type=refresh_token&refresh_token=own&code=other"));
        tokens.learn(r#"{"access_token":"next"}"#.into());
        assert!(tokens.contains("next") && tokens.contains("own") && !tokens.contains("other"));
    }
}
