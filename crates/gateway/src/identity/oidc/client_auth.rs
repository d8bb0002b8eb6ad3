//! How toolgate, as an OAuth client, shows a token endpoint who it is (RFC 6749, 2.3.1).

use reqwest::RequestBuilder;
use url::form_urlencoded::byte_serialize;

/// Firewalls such as Cloudflare's refuse a request without one.
pub const USER_AGENT: &str = concat!("toolgate/", env!("CARGO_PKG_VERSION"));

pub struct ClientCredentials<'a> {
    pub id: &'a str,
    /// A public client has none.
    pub secret: Option<&'a str>,
    /// Whether the secret goes in the form, and not in a header.
    pub posts_secret: bool,
}

impl ClientCredentials<'_> {
    /// Whether an issuer that lists these `token_endpoint_auth_methods_supported` needs the secret in the form.
    pub fn must_post(methods: &[String]) -> bool {
        let takes = |wanted| methods.iter().any(|method| method == wanted);
        takes("client_secret_post") && !takes("client_secret_basic")
    }

    /// The request with this form. The client is named in one place only, since Okta and Notion refuse it in two.
    pub fn token_request(&self, mut request: RequestBuilder, form: &[(&str, &str)]) -> RequestBuilder {
        let encoded = |text: &str| byte_serialize(text.as_bytes()).collect::<String>();
        let mut form = form.to_vec();
        match self.secret {
            Some(secret) if self.posts_secret => form.extend([("client_id", self.id), ("client_secret", secret)]),
            Some(secret) => request = request.basic_auth(encoded(self.id), Some(encoded(secret))),
            None => form.push(("client_id", self.id)),
        }
        request.form(&form)
    }
}
