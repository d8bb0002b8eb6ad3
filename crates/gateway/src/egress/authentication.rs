//! The forms in which a header carries a credential.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

/// The value of an authentication header, with its secret part set apart.
pub(super) struct Authentication {
    /// The text before the secret, such as `Bearer `.
    scheme: String,
    pub secret: String,
    /// For `Basic`, the decoded text before and after the secret.
    around: Option<(String, String)>,
}

impl Authentication {
    pub(super) fn parse(value: &str) -> Self {
        let value = value.trim();
        let is_scheme = |word: &str| ["basic", "bearer", "token", "key", "apikey", "api-key"].contains(&word);
        let (first, rest) = value.split_once(' ').unwrap_or((value, ""));
        if !is_scheme(&first.to_ascii_lowercase()) {
            return Self { scheme: String::new(), secret: value.to_owned(), around: None };
        }
        let (scheme, secret) = (format!("{first} "), rest.trim_start());
        let decoded = first.eq_ignore_ascii_case("basic").then(|| STANDARD.decode(secret).ok()).flatten();
        let decoded = decoded.and_then(|bytes| String::from_utf8(bytes).ok());
        match decoded.as_deref().and_then(|pair| pair.split_once(':')) {
            // A token may stand for the user only when there is no password that a server would prefer.
            Some((user, password @ ("" | "x-oauth-basic"))) => {
                Self { scheme, secret: user.to_owned(), around: Some((String::new(), format!(":{password}"))) }
            }
            Some((user, password)) => {
                Self { scheme, secret: password.to_owned(), around: Some((format!("{user}:"), String::new())) }
            }
            None => Self { scheme, secret: secret.to_owned(), around: None },
        }
    }

    /// All but the scheme, decoded, with another secret.
    pub(super) fn text_with(&self, secret: &str) -> String {
        self.around.as_ref().map_or_else(|| secret.to_owned(), |(before, after)| format!("{before}{secret}{after}"))
    }

    pub(super) fn header_with(&self, secret: &str) -> String {
        let text = self.text_with(secret);
        format!("{}{}", self.scheme, if self.around.is_some() { STANDARD.encode(text) } else { text })
    }
}
