//! Which redirects are followed. None leaves the origin.

use http::Method;
use http::header::LOCATION;
use reqwest::Response;
use url::Url;

/// The next request, if there is to be one. Another path is another operation, which no policy has judged, so without
/// `anywhere_in_origin` a redirect may only add or remove a slash at the end.
pub(crate) fn next(method: &Method, url: &Url, response: &Response, anywhere_in_origin: bool) -> Option<(Method, Url)> {
    let is_read = matches!(*method, Method::GET | Method::HEAD);
    let method = match response.status().as_u16() {
        307 | 308 => method.clone(),
        301..=303 if is_read => method.clone(),
        303 if anywhere_in_origin => Method::GET,
        _ => return None,
    };
    let mut target = url.join(response.headers().get(LOCATION)?.to_str().ok()?).ok()?;
    target.set_fragment(None);
    // A `blob:` URL has the origin of the one inside it.
    let stays = target.origin() == url.origin() && target.scheme() == url.scheme();
    if !stays || !target.username().is_empty() || target.password().is_some() {
        return None;
    }
    if anywhere_in_origin {
        return Some((method, target));
    }
    let differs_by_slash = |long: &Url, short: &Url| long.path().strip_suffix('/') == Some(short.path());
    target.set_query(url.query());
    (differs_by_slash(&target, url) || differs_by_slash(url, &target)).then_some((method, target))
}
