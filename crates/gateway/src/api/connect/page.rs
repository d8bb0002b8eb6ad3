//! The answers of the connect pages, and the cookie that ties their steps to one browser.

use axum::response::{Html, IntoResponse, Redirect, Response};
use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, COOKIE, REFERRER_POLICY, SET_COOKIE};
use http::{HeaderMap, HeaderName, StatusCode};
use url::Url;

const HEADERS: [(HeaderName, &str); 3] = [
    (CACHE_CONTROL, "no-store"),
    (REFERRER_POLICY, "no-referrer"),
    (CONTENT_SECURITY_POLICY, "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'"),
];
const COOKIE_SECONDS: u32 = 60 * 60;

/// A page that says one thing.
pub(super) struct MessagePage(pub StatusCode, pub String);

impl IntoResponse for MessagePage {
    fn into_response(self) -> Response {
        let heading = if self.0.is_success() { "Account connected" } else { "The account was not connected" };
        let text = toolgate_core::text::visible(&self.1).replace('&', "&amp;").replace('<', "&lt;");
        let page = format!(
            "<!doctype html><html lang=en><meta charset=utf-8><meta name=viewport content='width=device-width'>\
             <meta name=color-scheme content='light dark'><title>{heading} - toolgate</title>\
             <body style='font: 1rem/1.5 system-ui; max-width: 36rem; margin: 4rem auto; padding: 0 1rem'>\
             <h1>{heading}</h1><p>{text}</p></body></html>"
        );
        (self.0, HEADERS, Html(page)).into_response()
    }
}

/// The secret by which one browser is known from the link to the provider's answer.
pub(super) struct BrowserSecret {
    pub value: String,
    is_secure: bool,
}

impl BrowserSecret {
    /// The one that the request carries, for a gateway whose public address is `base`.
    pub(super) fn find(headers: &HeaderMap, base: &str) -> Option<Self> {
        let is_secure = base.starts_with("https:");
        let lines = headers.get_all(COOKIE).iter().filter_map(|line| std::str::from_utf8(line.as_bytes()).ok());
        let mut cookies = lines.flat_map(|line| line.split(';')).filter_map(|cookie| cookie.trim().split_once('='));
        let is_secret = |value: &str| value.len() == 64 && value.bytes().all(|byte| byte.is_ascii_hexdigit());
        let (_, value) = cookies.find(|(name, value)| *name == cookie_name(is_secure) && is_secret(value))?;
        Some(Self { value: value.to_owned(), is_secure })
    }

    /// A browser keeps the one that it has, so that two links can be open at once.
    pub(super) fn find_or_make(headers: &HeaderMap, base: &str) -> Self {
        let make = || Self { value: hex::encode(rand::random::<[u8; 32]>()), is_secure: base.starts_with("https:") };
        Self::find(headers, base).unwrap_or_else(make)
    }

    /// The cookie is `Lax`, since the browser comes back from other sites.
    pub(super) fn send_to(&self, address: &Url) -> Response {
        let (name, secure) = (cookie_name(self.is_secure), if self.is_secure { "; Secure" } else { "" });
        let cookie = format!("{name}={}; Max-Age={COOKIE_SECONDS}; Path=/; HttpOnly; SameSite=Lax{secure}", self.value);
        (HEADERS, [(SET_COOKIE, cookie)], Redirect::to(address.as_str())).into_response()
    }
}

/// The prefix keeps a neighbouring host from planting a secret that it knows.
fn cookie_name(is_secure: bool) -> &'static str {
    if is_secure { "__Host-toolgate-connect" } else { "toolgate-connect" }
}
