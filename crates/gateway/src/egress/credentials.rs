//! Real credentials, which the proxy puts in where a request holds their placeholders.

use anyhow::{Context, ensure};
use http::header::{AUTHORIZATION, COOKIE};
use http::{HeaderMap, HeaderValue};
use toolgate_core::config::Network;
use toolgate_core::redact::Redactor;

use super::authentication::Authentication;
use super::headers::{is_one_of, text};
use super::mask::{MIN_SECRET_BYTES, SecretMask};
use super::origin::{HostEntry, Origin};
use super::sign_in::SignInTokens;
use super::{ModelProvider, Registries};

const AUTHENTICATION_HEADERS: &str = "authorization x-api-key api-key apikey x-goog-api-key private-token job-token \
    deploy-token x-auth-token x-access-token x-api-token x-vault-token x-nuget-apikey x-jfrog-art-api";
const CREDENTIAL_PARAMETERS: [&str; 8] =
    ["access_token", "token", "private_token", "job_token", "oauth_token", "api_key", "api-key", "apikey"];
const PLACEHOLDER_START: &str = "toolgate-placeholder-";

/// What a variable holds inside the sandbox. It is no secret, since only this session's proxy gives it a meaning.
/// It stays the same between sessions, so a tool that has stored it goes on working.
pub fn placeholder(variable: &str) -> String {
    format!("{PLACEHOLDER_START}{variable}")
}

/// One real value, and the hosts that may get it.
struct ProxiedCredential {
    variable: String,
    value: String,
    hosts: Vec<HostEntry>,
}

/// The credentials of one session.
pub(super) struct SessionCredentials {
    all: Vec<ProxiedCredential>,
    /// The value of git's `credential.helper`, for `network.credentials`.
    pub git_helper: Option<String>,
    /// Every host that may get a real value, which includes registries.
    trusted_hosts: Vec<HostEntry>,
    pub sign_in: SignInTokens,
    pub mask: SecretMask,
}

/// Where a request goes, as far as its credentials depend on that.
pub(super) struct CredentialTarget<'a> {
    pub origin: &'a Origin,
    pub is_provider: bool,
    pub is_registry: bool,
    /// The `Authorization` that the user's own tool would send to this registry.
    pub registry_login: Option<&'a str>,
}

/// What a request's headers and query string hold.
#[derive(Default)]
pub(super) struct CheckedCredentials {
    /// The headers, to be scanned for secrets. They hold no real value and no sign-in.
    pub texts: Vec<String>,
    /// Why the request may not go out.
    pub fault: Option<String>,
}

impl SessionCredentials {
    pub(super) fn new(
        network: &Network,
        providers: &[(Origin, ModelProvider)],
        registries: &Registries,
        redactor: &Redactor,
    ) -> anyhow::Result<Self> {
        let mut all = Vec::new();
        for (variable, credential) in &network.credentials {
            let value = credential.value.resolve().with_context(|| format!("network.credentials.{variable}"))?;
            all.push(ProxiedCredential::new(variable, &value, HostEntry::parse_all(&credential.hosts)?)?);
        }
        let git_helper = (!all.is_empty()).then(|| git_helper(&all));
        for (origin, provider) in providers {
            if let Some((variable, value)) = &provider.key {
                all.push(ProxiedCredential::new(variable, value, vec![origin.into()])?);
            }
        }
        let mut trusted_hosts: Vec<_> = all.iter().flat_map(|credential| credential.hosts.clone()).collect();
        for url in registries.urls().iter().filter(|url| registries.credential_for(url).is_some()) {
            trusted_hosts.extend(Origin::of_url(url).as_ref().map(HostEntry::from));
        }
        let secrets = all.iter().map(|credential| &credential.value).chain(registries.secrets());
        let sign_in = providers.iter().flat_map(|(_, provider)| &provider.sign_in);
        redactor.register(secrets.clone().chain(sign_in.clone()).filter(|it| it.len() >= MIN_SECRET_BYTES).cloned());
        let mask = SecretMask::new(secrets.map(String::as_str))?;
        let sign_in = SignInTokens::new(sign_in);
        Ok(Self { all, git_helper, trusted_hosts, sign_in, mask })
    }

    /// Each credential's variable, with the value that it has inside.
    pub(super) fn placeholders(&self) -> impl Iterator<Item = (String, String)> {
        self.all.iter().map(|it| (it.variable.clone(), placeholder(&it.variable)))
    }

    /// Whether this host may know a real value, on whatever port. Its answers are then masked.
    pub(super) fn may_be_known_to(&self, origin: &Origin) -> bool {
        // Each port of loopback is another service.
        let is_same = |entry: &HostEntry| entry.covers(origin) || (entry.host == origin.host && !origin.is_loopback());
        self.trusted_hosts.iter().any(is_same)
    }

    /// Replaces the placeholders in authentication headers, and looks for any other credential.
    pub(super) fn put_in(&self, target: &CredentialTarget, headers: &mut HeaderMap, query: &str) -> CheckedCredentials {
        let CredentialTarget { origin, is_provider, is_registry, registry_login } = *target;
        let own: Vec<_> = self.all.iter().filter(|it| it.hosts.iter().any(|entry| entry.covers(origin))).collect();
        let is_confidential = origin.tls || (origin.is_loopback() && (is_provider || is_registry));
        let mut checked = CheckedCredentials::default();
        let mut has_own = false;
        let mut has_other = url::form_urlencoded::parse(query.as_bytes()).any(|(name, value)| {
            let name = name.to_ascii_lowercase();
            let is_credential = CREDENTIAL_PARAMETERS.contains(&name.as_str())
                || (is_provider && name.trim_start_matches('$') == "key");
            is_credential && !value.is_empty() && !own.iter().any(|it| placeholder(&it.variable) == value)
        });
        for (name, value) in headers.iter_mut() {
            let Some(given) = is_one_of(name, AUTHENTICATION_HEADERS).then(|| Authentication::parse(&text(value)))
            else {
                has_other |= name == COOKIE;
                checked.texts.push(format!("{name}: {}", text(value)));
                continue;
            };
            checked.texts.push(given.text_with(""));
            match own.iter().find(|credential| placeholder(&credential.variable) == given.secret) {
                Some(credential) if is_confidential => {
                    has_own = true;
                    *value = sensitive(&given.header_with(&credential.value));
                }
                Some(ProxiedCredential { variable, .. }) => {
                    checked.fault = Some(format!("The credential {variable} is put in only over TLS. Use `https`."));
                }
                None if matches!(given.secret.as_str(), "" | Registries::PLACEHOLDER) => {}
                None if is_provider && self.sign_in.contains(&given.secret) => {}
                None => {
                    has_other = true;
                    checked.texts.push(given.text_with(&given.secret));
                }
            }
        }
        if let Some(login) = registry_login.filter(|_| is_confidential && !has_own && !has_other) {
            headers.insert(AUTHORIZATION, sensitive(login));
        }
        if has_other && (is_provider || registry_login.is_some() || !own.is_empty()) {
            let advice = own.first().map(|it| format!(" Send the value of ${} in a header instead.", it.variable));
            checked.fault = Some(format!(
                "The request holds a credential or a cookie that is not this session's own for `{}`.{}",
                origin.authority(),
                advice.unwrap_or_default()
            ));
        }
        checked
    }
}

impl ProxiedCredential {
    fn new(variable: &str, value: &str, hosts: Vec<HostEntry>) -> anyhow::Result<Self> {
        let value = value.trim();
        let is_usable = !value.is_empty() && HeaderValue::from_str(value).is_ok();
        ensure!(is_usable, "the credential {variable} is empty, or cannot go in a header");
        Ok(Self { variable: variable.to_owned(), value: value.to_owned(), hosts })
    }
}

fn sensitive(text: &str) -> HeaderValue {
    let mut value = HeaderValue::from_str(text).unwrap_or(HeaderValue::from_static(""));
    value.set_sensitive(true);
    value
}

/// A credential helper that answers git with the placeholder for each host, so that a push needs no setup.
fn git_helper(credentials: &[ProxiedCredential]) -> String {
    let mut cases = String::new();
    for credential in credentials {
        for HostEntry { host, port } in &credential.hosts {
            let pattern = match port {
                None => format!("'host={host}'|'host={host}:'*"),
                Some(443) => format!("'host={host}'|'host={host}:443'"),
                Some(port) => format!("'host={host}:{port}'"),
            };
            let password = placeholder(&credential.variable);
            cases += &format!("{pattern}) echo username=x-access-token; echo password={password};; ");
        }
    }
    format!("!f() {{ test \"$1\" = get || exit 0; while read -r line; do case \"$line\" in {cases}esac; done; }}; f")
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use base64::engine::general_purpose::STANDARD;
    use toolgate_core::config::{NetworkCredential, Text};

    use super::*;

    const OWN: &str = "toolgate-placeholder-TOKEN";

    /// The header as it would be sent, or `refused`.
    fn sent(url: &str, name: &'static str, value: &str) -> String {
        let url: url::Url = url.parse().unwrap();
        let origin = Origin::of_url(&url).unwrap();
        let hosts = vec!["code.example".to_owned(), "localhost:1".to_owned()];
        let credentials =
            [("TOKEN".to_owned(), NetworkCredential { value: Text::literal("real-value"), hosts })].into();
        let sign_in = vec!["signed-in".to_owned()];
        let provider =
            ModelProvider { url: url.clone(), inference_paths: Vec::new(), key: None, sign_in, sign_in_store: None };
        let (network, providers) = (Network { credentials, ..Network::default() }, [(origin.clone(), provider)]);
        let all = SessionCredentials::new(&network, &providers, &Registries::default(), &Redactor::default()).unwrap();
        let target = CredentialTarget {
            origin: &origin,
            is_provider: origin.is_loopback(),
            is_registry: false,
            registry_login: None,
        };
        let mut headers = HeaderMap::new();
        headers.insert(name, value.parse().unwrap());
        let checked = all.put_in(&target, &mut headers, url.query().unwrap_or_default());
        assert!(!checked.texts.concat().contains("real-value"));
        checked.fault.map_or_else(|| text(&headers[name]).into_owned(), |_| "refused".to_owned())
    }

    fn basic(pair: &str) -> String {
        format!("Basic {}", STANDARD.encode(pair))
    }

    #[test]
    fn a_placeholder_is_replaced_in_each_form_of_authentication() {
        let own = |name, value: &str| sent("https://code.example/", name, value);
        assert_eq!(own("authorization", &format!("Bearer {OWN}")), "Bearer real-value");
        assert_eq!(own("authorization", &format!("token {OWN}")), "token real-value");
        assert_eq!(own("authorization", &basic(&format!("me:{OWN}"))), basic("me:real-value"));
        assert_eq!(own("authorization", &basic(&format!("{OWN}:"))), basic("real-value:"));
        assert_eq!(own("x-api-key", OWN), "real-value");
        assert_eq!(sent("http://localhost:1/", "x-api-key", OWN), "real-value");
    }

    #[test]
    fn a_placeholder_is_replaced_nowhere_else() {
        assert_eq!(sent("https://code.example/", "user-agent", OWN), OWN);
        assert_eq!(sent("https://other.example/", "x-api-key", OWN), OWN);
        assert_eq!(sent("http://code.example/", "x-api-key", OWN), "refused");
    }

    #[test]
    fn any_other_credential_is_refused_where_the_session_has_its_own() {
        for value in ["Bearer other", &basic(&format!("{OWN}:other")), &format!("other {OWN}"), "Bearer signed-in"] {
            assert_eq!(sent("https://code.example/", "authorization", value), "refused", "{value}");
        }
        assert_eq!(sent("https://code.example/", "cookie", "session=other"), "refused");
        assert_eq!(sent("https://code.example/?access_token=other", "accept", "*/*"), "refused");
        assert_eq!(sent("http://localhost:2/?key=other", "accept", "*/*"), "refused");
        assert_eq!(sent("http://localhost:2/", "authorization", "Bearer signed-in"), "Bearer signed-in");
        assert_eq!(sent("https://other.example/", "authorization", "Bearer other"), "Bearer other");
    }
}
