//! The model provider of the harness that runs inside the sandbox.

use std::sync::Arc;

use toolgate_core::text::matches_stars;
use url::Url;

/// One address at which the harness reaches its model.
#[derive(Clone)]
pub struct ModelProvider {
    /// The base URL, such as `https://api.anthropic.com`. Only its scheme, host and port count.
    pub url: Url,
    /// The whole paths at which a POST or a WebSocket is inference, and so a read. `*` stands for any text.
    pub inference_paths: Vec<String>,
    /// The variable that holds the user's key, and its real value. Inside, the variable holds a placeholder.
    pub key: Option<(String, String)>,
    /// The harness's own sign-in: tokens that it may send here as they are, such as those in its credentials file.
    /// Tokens that the provider gives in exchange for one of these, by an OAuth refresh, are accepted too.
    pub sign_in: Vec<String>,
    /// Set for the address at which the sign-in is renewed.
    pub sign_in_store: Option<Arc<dyn SignInStore>>,
}

/// Where the user keeps a sign-in, which programs outside the session use and renew too. Its methods block.
pub trait SignInStore: Send + Sync {
    /// The newest refresh token.
    fn refresh_token(&self) -> Option<String>;

    /// Takes the provider's answer to a renewal.
    fn save(&self, answer: &[u8]);
}

impl ModelProvider {
    pub(super) fn is_inference(&self, path: &str) -> bool {
        self.inference_paths.iter().any(|pattern| matches_stars(pattern, path))
    }
}
