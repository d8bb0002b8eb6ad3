//! The host in a URL or a mail address. Whatever two parsers could read differently is refused.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use url::{Host, Url};

use crate::config::ValueFormat;

const MAX_NAME_BYTES: usize = 253;

/// The host, scheme and port in a URL or a mail address.
#[derive(Debug)]
pub struct HostAddress {
    pub name: String,
    pub scheme: String,
    /// Zero when there is none.
    pub port: u16,
    pub private: bool,
    /// The URL to forward, when the host was spelled in a way that a server might read as another.
    pub respelled: Option<String>,
}

impl HostAddress {
    fn new(host: &Host, scheme: &str, port: u16) -> Result<Self, String> {
        Ok(Self { name: name_of(host)?, scheme: scheme.to_owned(), port, private: is_private(host), respelled: None })
    }
}

/// The host in an argument, which is read as the format that its tool declares for it.
pub(crate) fn parse_argument(text: &str, format: Option<ValueFormat>, argument: &str) -> Result<HostAddress, String> {
    match format {
        Some(ValueFormat::Email) => {
            let address = parse_mail(text).ok().filter(|address| address.scheme == "mailto");
            address.ok_or_else(|| "it must be one plain mail address".to_owned())
        }
        Some(ValueFormat::Uri | ValueFormat::UriReference) => match after_scheme(text) {
            Some(rest) => parse_url(text, rest),
            None if text.starts_with("mailto:") => parse_argument(text, Some(ValueFormat::Email), argument),
            None => Err("it must be a URL with a scheme and a host, such as `https://example.com/`".to_owned()),
        },
        Some(ValueFormat::Hostname) => {
            let name = if text.parse::<Ipv6Addr>().is_ok() { &format!("[{text}]") } else { text };
            let address = parse(name).ok().filter(|address| address.port == 0 && !text.contains(['/', '?', '#', '@']));
            address.ok_or_else(|| "it must be a host's name or address, with nothing before or after it".to_owned())
        }
        Some(ValueFormat::Path) | None => {
            let address = parse(text)?;
            match after_scheme(text) {
                Some(rest) if is_also_mail(rest, &address.name, names_a_url(argument)) => {
                    Err("it reads as a URL on one host and as mail to another. In a URL, write `@` as `%40`".to_owned())
                }
                None if text.rsplit_once('<').is_some_and(|(name, _)| name.contains(['/', '\\', '?', '#'])) => {
                    Err("the name before the mail address reads as a URL on another host".to_owned())
                }
                _ => Ok(address),
            }
        }
    }
}

/// Whether a mail program would find an address at another host in a URL. It takes all before an `@` for the mailbox.
/// Where the argument's name says that it is a URL, only an address that stands apart, as in a list, counts.
fn is_also_mail(after_scheme: &str, host: &str, is_named_url: bool) -> bool {
    let mut pieces = after_scheme.split('@');
    let mut stands_apart = false;
    let mut before = pieces.next().unwrap_or_default();
    pieces.any(|after| {
        stands_apart |= std::mem::replace(&mut before, after).contains([',', ';', ' ', '<', '(', '"']);
        let domain = after.split(['/', '?', '#', '&', ':']).next().unwrap_or_default();
        let is_word =
            !domain.is_empty() && domain.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte));
        // As in `/react@18.2.0`, `/@52.5,13.4,12z` and `/@name`.
        let is_number = domain.starts_with(|first: char| first.is_ascii_digit() || first == '-')
            && domain.split('.').all(|label| label.starts_with(|first: char| first.is_ascii_digit() || first == '-'));
        let is_no_domain = (is_number && domain.parse::<Ipv4Addr>().is_err()) || (is_word && !domain.contains('.'));
        !domain.eq_ignore_ascii_case(host) && (stands_apart || !(is_no_domain || is_named_url))
    })
}

fn names_a_url(argument: &str) -> bool {
    let name = argument.to_ascii_lowercase();
    let name = name.strip_suffix('s').unwrap_or(&name);
    ["url", "uri", "href", "link", "endpoint"].iter().any(|word| name.ends_with(word))
}

fn after_scheme(text: &str) -> Option<&str> {
    let is_scheme = |scheme: &str| scheme.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte));
    text.split_once("://").filter(|(scheme, _)| is_scheme(scheme)).map(|(_, rest)| rest)
}

/// The host in a URL, a mail address or a bare name.
pub fn parse(text: &str) -> Result<HostAddress, String> {
    match after_scheme(text) {
        Some(rest) => parse_url(text, rest),
        _ if text.contains('@') => parse_mail(text),
        _ => {
            let is_bare =
                |address: &HostAddress| address.respelled.is_none() && !text.ends_with(':') && !text.contains(":/");
            let address = parse_url(&format!("bare://{text}"), text).ok().filter(is_bare);
            let address = address.ok_or("it is no URL with a host, and no mail address")?;
            Ok(HostAddress { scheme: String::new(), ..address })
        }
    }
}

fn parse_url(text: &str, after_scheme: &str) -> Result<HostAddress, String> {
    let authority = after_scheme.split(['/', '?', '#']).next().unwrap_or_default();
    if authority.is_empty() {
        return Err("it names no host".to_owned());
    }
    if authority.contains(['\\', ' ']) || authority.matches('@').count() > 1 || text.contains(char::is_control) {
        return Err("it holds a backslash, a space, a control character or a second `@`".to_owned());
    }
    let mut url = Url::parse(text).map_err(|error| format!("it is no URL: {error}"))?;
    // For schemes that it does not know, the library leaves the host unparsed.
    let host =
        Host::parse(url.host_str().unwrap_or_default()).map_err(|error| format!("it has no valid host: {error}"))?;
    let written = authority.rsplit('@').next().unwrap_or_default().to_ascii_lowercase();
    let spelled_plainly =
        written.strip_prefix(&host.to_string()).is_some_and(|port| port.is_empty() || port.starts_with(':'));
    url.set_host(Some(&host.to_string())).map_err(|error| error.to_string())?;
    let address = HostAddress::new(&host, url.scheme(), url.port_or_known_default().unwrap_or(0))?;
    Ok(HostAddress { respelled: (!spelled_plainly).then(|| url.into()), ..address })
}

/// The display name, which may be empty, and the address.
pub(crate) fn mail_address(text: &str) -> (&str, &str) {
    let (name, bracketed) = text.strip_suffix('>').and_then(|text| text.rsplit_once('<')).unwrap_or(("", text));
    (name, bracketed.strip_prefix("mailto:").unwrap_or(bracketed))
}

/// `a@host`, `Name <a@host>`, `mailto:a@host`, and git's `user@host:path`.
fn parse_mail(text: &str) -> Result<HostAddress, String> {
    let fault = || "it must be one plain mail address or URL".to_owned();
    let (name, address) = mail_address(text);
    let (local, rest) = address.split_once('@').ok_or_else(fault)?;
    let (domain, scheme) = rest.split_once(':').map_or((rest, "mailto"), |(domain, _)| (domain, "ssh"));
    // `%` and `!` ask a mail server to relay to another host.
    let is_plain_local = local.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".+-_'=".contains(&byte));
    let is_plain_name = !name.contains([',', ';', '<', '@']) && !text.contains(char::is_control);
    let host = Host::parse(domain).ok().filter(|host| host.to_string().eq_ignore_ascii_case(domain));
    let is_plain_domain = domain.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte));
    let host =
        host.filter(|_| is_plain_local && is_plain_name && is_plain_domain && !rest.contains('@')).ok_or_else(fault)?;
    HostAddress::new(&host, scheme, if scheme == "ssh" { 22 } else { 0 })
}

/// The id of the host that a policy names.
pub fn normal_name(name: &str) -> Result<String, String> {
    match name.parse::<Ipv6Addr>() {
        Ok(address) => name_of(&Host::Ipv6(address)),
        Err(_) => Host::parse(name).map_or_else(|_| parse(name).map(|address| address.name), |host| name_of(&host)),
    }
}

fn name_of(host: &Host) -> Result<String, String> {
    let is_plain = |name: &str| {
        !name.starts_with('-') && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte))
    };
    let name = match host {
        // A database driver takes `evil.example,a.example.com` for two hosts.
        Host::Domain(name) if !is_plain(name) => {
            return Err("it must name one host, in letters, digits, `.`, `-` and `_`".to_owned());
        }
        // Without its dots, `127.0.0.1..` would be judged as that address, and as a public one.
        Host::Domain(name) if name.ends_with("..") => return Err("a host may end in one dot at most".to_owned()),
        Host::Domain(name) => name.trim_end_matches('.').to_owned(),
        Host::Ipv4(address) => address.to_string(),
        Host::Ipv6(address) => address.to_canonical().to_string(),
    };
    if (1..=MAX_NAME_BYTES).contains(&name.len()) {
        Ok(name)
    } else {
        Err(format!("a host's name must have 1 to {MAX_NAME_BYTES} bytes"))
    }
}

pub(crate) fn domains_above(name: &str) -> impl Iterator<Item = &str> {
    let domain = name.parse::<IpAddr>().is_err().then_some(name);
    std::iter::successors(domain, |name| Some(name.split_once('.')?.1)).skip(1)
}

pub const PRIVATE_ENDINGS: [&str; 6] = [".localhost", ".local", ".localdomain", ".internal", ".lan", ".home.arpa"];

/// Judged from the text alone: a public name can still resolve to a private address.
fn is_private(host: &Host) -> bool {
    match host {
        Host::Domain(name) => {
            let name = name.trim_end_matches('.');
            !name.contains('.') || PRIVATE_ENDINGS.iter().any(|ending| name.ends_with(ending))
        }
        Host::Ipv4(address) => is_private_v4(*address),
        Host::Ipv6(address) => is_private_v6(*address),
    }
}

pub fn is_private_address(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => is_private_v4(address),
        IpAddr::V6(address) => is_private_v6(address),
    }
}

fn is_private_v4(address: Ipv4Addr) -> bool {
    let is_reserved =
        matches!(address.octets(), [0 | 224.., ..] | [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18..=19, ..]);
    address.is_private() || address.is_loopback() || address.is_link_local() || is_reserved
}

fn is_private_v6(address: Ipv6Addr) -> bool {
    let embedded = |high: u16, low: u16| is_private_v4(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)));
    match address.segments() {
        [0, 0, 0, 0, 0, 0 | 0xffff, high, low] | [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            embedded(high, low)
        }
        [first, ..] => !(0x2000..0x4000).contains(&first),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_host_is_the_one_that_would_be_reached() {
        let cases = [
            ("https://API.Example.com./x?y=a@b", "api.example.com", "https", 443, false),
            ("https://example.com@evil.example:8443/", "evil.example", "https", 8443, false),
            ("http://0x7f.1/", "127.0.0.1", "http", 80, true),
            ("http://[::ffff:10.0.0.1]/", "10.0.0.1", "http", 80, true),
            ("postgres://DB.internal/x", "db.internal", "postgres", 0, true),
            ("example.com:8080/x", "example.com", "", 8080, false),
            ("Support <help@Example.com>", "example.com", "mailto", 0, false),
            ("git@example.com:acme/api.git", "example.com", "ssh", 22, false),
        ];
        for (text, name, scheme, port, private) in cases {
            let address = parse(text).unwrap();
            assert_eq!(
                (address.name.as_str(), address.scheme.as_str(), address.port, address.private),
                (name, scheme, port, private)
            );
        }
    }

    #[test]
    fn an_odd_spelling_is_forwarded_plainly() {
        assert_eq!(parse("https://faß.example/a").unwrap().respelled.as_deref(), Some("https://xn--fa-hia.example/a"));
        assert_eq!(parse("https://Example.com/a").unwrap().respelled, None);
    }

    #[test]
    fn what_parsers_disagree_on_is_refused() {
        let cases = [
            "https://example.com\\@evil.example/",
            "https://a@example.com@evil.example/",
            "https:///example.com",
            "http://127.0.0.1../",
            "a@127.0.0.1..",
            "https:/example.com",
            "https://exam\tple.com",
            "mongodb://evil.example,a.example.com/db",
            "https://evil.example;.example.com/",
            "$(id).example.com",
            "-oname.example.com",
            "file:///etc/passwd",
            "data:text/plain,x",
            "a@example.com, b@evil.example",
            "b@evil.example <a@example.com>",
            "b%evil.example@example.com",
            "mailto:a@example.com?cc=b%40evil.example",
            "evil.example/a@example.com",
        ];
        for text in cases {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
