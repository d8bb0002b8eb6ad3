//! The authorization code flow with PKCE (RFC 6749 and 7636), for `toolgate login` and the console's sign-in.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use subtle::ConstantTimeEq;
use toolgate_core::digest;
use url::Url;

/// The values that tie a browser's answer, and the code in it, to one sign-in.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct CodeFlow {
    pub redirect_uri: String,
    pub state: String,
    pub verifier: String,
}

impl CodeFlow {
    /// Where the person signs in. Empty values in `more` are left out.
    pub fn authorization_url(&self, mut endpoint: Url, client_id: &str, more: &[(&str, &str)]) -> Url {
        endpoint
            .query_pairs_mut()
            .append_pair("response_type", "code")
            .append_pair("client_id", client_id)
            .append_pair("redirect_uri", &self.redirect_uri)
            .append_pair("state", &self.state)
            .append_pair("code_challenge", &URL_SAFE_NO_PAD.encode(digest::bytes(&self.verifier)))
            .append_pair("code_challenge_method", "S256")
            .extend_pairs(more.iter().filter(|(_, value)| !value.is_empty()));
        endpoint
    }

    /// Whether an answer with this `state` belongs to this sign-in.
    pub fn has_state(&self, state: &str) -> bool {
        self.state.as_bytes().ct_eq(state.as_bytes()).into()
    }

    /// The form that trades `code` for tokens.
    pub fn token_form<'a>(&'a self, code: &'a str) -> [(&'a str, &'a str); 4] {
        [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", &self.redirect_uri),
            ("code_verifier", &self.verifier),
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_browser_gets_the_challenge_and_only_the_token_endpoint_the_verifier() {
        let flow = CodeFlow { redirect_uri: "back".to_owned(), state: "s".to_owned(), verifier: "abc".to_owned() };
        let endpoint = "https://id.example/auth?tenant=t".parse().unwrap();
        let url = flow.authorization_url(endpoint, "c", &[("resource", ""), ("scope", "a b")]);
        let query = "tenant=t&response_type=code&client_id=c&redirect_uri=back&state=s\
            &code_challenge=ungWv48Bz-pBQUDeXa4iI7ADYaOWF3qctBD_YfIAFa0&code_challenge_method=S256&scope=a+b";
        assert_eq!(url.query(), Some(query));
        assert!(flow.token_form("code").contains(&("code_verifier", "abc")));
        assert!(flow.has_state("s") && !flow.has_state("") && !flow.has_state("t"));
    }
}
