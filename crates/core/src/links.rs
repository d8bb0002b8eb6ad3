//! Finding the links in a text. Mail and chat programs differ in what they link, so this takes the widest reading.

use std::borrow::Cow;
use std::net::Ipv4Addr;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use unicode_normalization::UnicodeNormalization;

use crate::text::is_among;

/// Top-level names that resolve in private networks and tests, and are not in the public list.
const SPECIAL_ENDINGS: &str = "corp example home internal invalid lan local localdomain localhost onion test";
/// What a sentence or its markup puts after a link.
const TRAILING: [char; 12] = ['.', ',', ';', ':', '!', '?', '\'', '"', '*', '~', '`', '>'];
const MAX_HOST_BYTES: usize = 1024;

/// A link in a text.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Link {
    /// All of it, with its path and query.
    pub text: String,
    /// The part that names the host: a URL, a `mailto:` address or a bare name.
    pub address: String,
}

/// Each URL and bare domain, in the text as it is and as it would be shown. `None` when there are more than `most`.
pub fn find_links(text: &str, most: usize) -> Option<Vec<Link>> {
    let mut links = Vec::new();
    add_links(text, most, &mut links)?;
    if let Cow::Owned(shown) = as_shown(text)
        && shown != text
    {
        // What is found only here is disguised, and what is found twice is the same link.
        let mut in_shown = Vec::new();
        add_links(&shown, most, &mut in_shown)?;
        in_shown.retain(|link| {
            links.iter().all(|found| as_shown(&found.text) != link.text || found.address != link.address)
        });
        links.append(&mut in_shown);
    }
    links.sort();
    links.dedup();
    (links.len() <= most).then_some(links)
}

fn add_links(text: &str, most: usize, links: &mut Vec<Link>) -> Option<()> {
    let mut at = 0;
    while let Some((start, host_end, form)) = next_address(text, at) {
        let (before, rest) = text.split_at_checked(start)?;
        let has_more = form != AddressForm::Name || text.get(host_end..)?.starts_with(['/', '\\', '?', '#', ':']);
        let whole = if has_more { trimmed_link(extent(before, rest)) } else { text.get(start..host_end)? };
        let own = if form == AddressForm::Name { text.get(start..host_end)? } else { whole };
        links.push(Link { text: whole.to_owned(), address: own.to_owned() });
        // Some programs end a link at a comma or a bracket, and some read a broken one in their own way.
        let is_plain = form == AddressForm::Name || crate::policy::shape::host::parse(whole).is_ok();
        let mut inner = if is_plain { whole.find(|c| ",;|()[]{}<>'\"*`".contains(c)) } else { Some(host_end - start) };
        while let Some((from, to, _)) = inner.and_then(|inner| next_address(whole, inner)) {
            let address = whole.get(from..)?;
            let authority = address.get(to - from..)?.find(|c: char| !is_host_char(c)).unwrap_or(whole.len() - to);
            let address = address.get(..to - from + authority)?;
            links.push(Link { text: crate::text::prefix(whole, 8192).to_owned(), address: address.to_owned() });
            inner = Some(from + address.len()).filter(|_| links.len() <= most);
        }
        if links.len() > most {
            return None;
        }
        at = host_end.max(start + whole.len());
    }
    Some(())
}

/// How a link starts.
#[derive(Clone, Copy, PartialEq)]
enum AddressForm {
    /// With `scheme://` or `mailto:`.
    Scheme,
    Name,
}

/// Where the next link starts, and where its scheme or its bare name ends.
fn next_address(text: &str, mut at: usize) -> Option<(usize, usize, AddressForm)> {
    loop {
        let start = at + text.get(at..)?.find(is_host_char)?;
        let rest = text.get(start..)?;
        let (run, after) = rest.split_at_checked(rest.find(|c| !is_host_char(c)).unwrap_or(rest.len()))?;
        at = start + run.len();
        let is_followed = |mark: &str| {
            after.strip_prefix(mark).is_some_and(|next| next.starts_with(|c: char| !c.is_whitespace() && c != '/'))
        };
        if is_followed("://") {
            let scheme = run.rsplit(|c: char| !c.is_ascii_alphanumeric()).next().unwrap_or_default();
            if !scheme.is_empty() {
                return Some((at - scheme.len(), at + 3, AddressForm::Scheme));
            }
        }
        if run.eq_ignore_ascii_case("mailto") && is_followed(":") {
            return Some((start, at + 1, AddressForm::Scheme));
        }
        let is_mailbox = after.starts_with('@');
        let has_mailbox =
            text.get(..start)?.strip_suffix('@').is_some_and(|before| before.ends_with(char::is_alphanumeric));
        let has_path = after.starts_with(['/', '\\']);
        if is_mailbox || (has_mailbox && !has_path) {
            continue;
        }
        if let Some(name) = domain_in(run) {
            let start = start + (name.as_ptr().addr() - run.as_ptr().addr());
            return Some((start, start + name.len(), AddressForm::Name));
        }
    }
}

fn is_host_char(c: char) -> bool {
    (c.is_alphanumeric() && !is_unspaced(c)) || matches!(c, '.' | '-' | '_')
}

/// Whether a character is of a script that puts no space between words, so that a link or an address may touch it.
pub(crate) fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{eff}' | '\u{3040}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}' | '\u{f900}'..='\u{faff}')
}

/// The domain in a run of letters, digits, dots and dashes: all of it, or else its longest start that ends like one.
fn domain_in(run: &str) -> Option<&str> {
    let parts = run.split("..").map(|part| part.trim_matches(['.', '-', '_'])).filter(|part| part.contains('.'));
    parts.into_iter().find_map(|part| {
        // `evil.com-and` and `evil.com_` are linked as `evil.com`. In `notes.co.txt`, the last label settles it.
        let (_, last) = part.rsplit_once('.')?;
        let shorter = last.find(['-', '_']).and_then(|cut| part.get(..part.len() - last.len() + cut));
        [part].into_iter().chain(shorter).find(|name| is_domain(name) || name.len() > MAX_HOST_BYTES)
    })
}

/// Whether a bare name reads as that of a host: it starts with `www.`, ends in a top-level domain, or is an address.
pub(crate) fn is_domain(name: &str) -> bool {
    let Some((start, ending)) = name.rsplit_once('.').filter(|(start, _)| !start.is_empty()) else { return false };
    if ending.starts_with(|c: char| c.is_ascii_digit()) {
        return name.parse::<Ipv4Addr>().is_ok();
    }
    let ending = match url::Host::parse(ending) {
        Ok(url::Host::Domain(ending)) => ending,
        _ => return false,
    };
    let is_web = start.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("www."));
    is_web || tld::exist(&ending) || is_among(&ending, SPECIAL_ENDINGS)
}

/// A link ends at white space. It ends sooner only where its markup says so, since programs disagree about the rest.
fn extent<'a>(before: &str, rest: &'a str) -> &'a str {
    let closers: &[char] = match before.chars().next_back() {
        Some('"') => &['"'],
        Some('\'') => &['\''],
        Some('`') => &['`'],
        Some('<') => &['>', '|'],
        Some('[') => &[']'],
        _ => &[],
    };
    let (mut depth, is_target) = (0_usize, before.ends_with("]("));
    let end = rest.find(|c: char| {
        let closes_target = is_target && c == ')' && depth == 0;
        depth = if c == ')' { depth.saturating_sub(1) } else { depth + usize::from(c == '(') };
        c.is_whitespace() || c == '<' || closers.contains(&c) || closes_target
    });
    end.and_then(|end| rest.get(..end)).unwrap_or(rest)
}

/// A link without the punctuation after it. A bracket stays if the link has opened it.
pub(crate) fn trimmed_link(mut link: &str) -> &str {
    let surplus = |open, close| link.matches(close).count().saturating_sub(link.matches(open).count());
    let mut surpluses = [(')', surplus('(', ')')), (']', surplus('[', ']')), ('}', surplus('{', '}'))];
    loop {
        link = link.trim_end_matches(|c| TRAILING.contains(&c) || matches!(c, '’' | '”' | '…' | '。'));
        let Some((close, surplus)) =
            surpluses.iter_mut().find(|(close, surplus)| *surplus > 0 && link.ends_with(*close))
        else {
            return link;
        };
        *surplus -= 1;
        link = link.strip_suffix(*close).unwrap_or(link);
    }
}

static DISGUISES: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let pattern = r"&#([0-9]+);?|&#[xX]([0-9a-fA-F]+);?|&(period|colon|sol);|\\([./:-])|%2[eE]|。|\p{Default_Ignorable_Code_Point}";
    Regex::new(pattern).ok()
});

/// The text as HTML or Markdown would show it, and as a browser would read the names in it.
fn as_shown(text: &str) -> Cow<'_, str> {
    let is_plain = text.is_ascii() && memchr::memchr3(b'&', b'\\', b'%', text.as_bytes()).is_none();
    let Some(disguises) = DISGUISES.as_ref().filter(|_| !is_plain) else { return Cow::Borrowed(text) };
    let meant = |found: &Captures<'_>| {
        let numbered = |group, radix| char::from_u32(u32::from_str_radix(found.get(group)?.as_str(), radix).ok()?);
        let named = found.get(3).or(found.get(4)).or(found.get(0)).map_or("", |name| name.as_str());
        let meant = numbered(1, 10).or_else(|| numbered(2, 16)).or(match named {
            "period" | "." | "%2e" | "%2E" | "。" => Some('.'),
            "colon" | ":" => Some(':'),
            "sol" | "/" => Some('/'),
            "-" => Some('-'),
            _ => None,
        });
        meant.map(String::from).unwrap_or_default()
    };
    // A character reference may stand for a character that is itself a disguise.
    let once: String = disguises.replace_all(text, meant).nfkc().collect();
    Cow::Owned(disguises.replace_all(&once, meant).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(text: &str) -> Vec<String> {
        find_links(text, 100).unwrap().into_iter().map(|link| link.text).collect()
    }

    #[test]
    fn a_link_is_found_whole_and_without_its_punctuation() {
        for (text, link) in [
            ("See https://example.com/a?b=1.", "https://example.com/a?b=1"),
            ("(www.example.com/a)", "www.example.com/a"),
            ("at example.org, today", "example.org"),
            ("[the page](https://example.com/a_(b))s", "https://example.com/a_(b)"),
            ("<a href=\"https://example.com/a\">here</a>", "https://example.com/a"),
            ("<https://example.com/a|here>", "https://example.com/a"),
            ("请看example.com谢谢", "example.com"),
            ("https://example.com/a?x=1&y=%20", "https://example.com/a?x=1&y=%20"),
            ("https://example.com/a)secret", "https://example.com/a)secret"),
            ("10.0.0.1:8080/x", "10.0.0.1:8080/x"),
            ("_evil.example_", "evil.example"),
        ] {
            assert_eq!(texts(text), [link], "{text}");
        }
    }

    #[test]
    fn ordinary_text_has_no_link() {
        let text = "Hi, e.g. version 1.2.3 of notes.txt costs 98.70... Write to john.name@example.com, or use https:// \
            and file:///tmp/report.pdf at 10:30. Größe: 3 µm & more.";
        assert_eq!(texts(text), [""; 0]);
    }

    #[test]
    fn a_disguised_host_is_found() {
        for text in [
            "evil&#46;example",
            "evil&#x2e;example/a",
            "evil\\.example",
            "evil。example",
            "ｅｖｉｌ．ｅｘａｍｐｌｅ",
            "evil.exa\u{200b}mple",
            "evil.exa&#8203;mple",
            "//evil.example/a",
            "https:\\\\evil.example",
            "https:///evil.example",
            "https://good.example/a,https://evil.example",
            "https://good.example\\@evil.example/",
            "\"https://good.example\"@evil.example",
            "[good.example](https://evil.example)",
            "a@evil.example/path",
            "mailto:a@evil.example",
        ] {
            let hosts = find_links(text, 100).unwrap().into_iter();
            let hosts: Vec<_> =
                hosts.filter_map(|link| Some(crate::policy::shape::host::parse(&link.address).ok()?.name)).collect();
            assert!(hosts.iter().any(|host| host == "evil.example"), "{text}: {hosts:?}");
        }
    }

    #[test]
    fn too_many_links_are_refused() {
        assert!(find_links(&"a.example ".repeat(11), 10).is_none());
        assert!(find_links(&format!("https://a.example/{}", ",b.example".repeat(11)), 10).is_none());
    }
}
