//! Finding the links in a text. Mail and chat programs differ in what they link, so this takes the widest reading.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use unicode_normalization::UnicodeNormalization;

use super::host;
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
        let known: BTreeSet<_> = links.iter().map(|link| (as_shown(&link.text).into_owned(), host_of(link))).collect();
        in_shown.retain(|link| !known.contains(&(link.text.clone(), host_of(link))));
        links.append(&mut in_shown);
    }
    links.sort();
    links.dedup();
    (links.len() <= most).then_some(links)
}

fn host_of(link: &Link) -> Option<String> {
    host::parse(&link.address).ok().map(|address| address.name)
}

fn add_links(text: &str, most: usize, links: &mut Vec<Link>) -> Option<()> {
    let mut at = 0;
    while let Some(found) = next_address(text, at) {
        let (before, rest) = text.split_at_checked(found.start)?;
        let has_more = found.scheme.is_some() || text.get(found.end..)?.starts_with(['/', '\\', '?', '#', ':']);
        let whole = if has_more { extent(before, rest) } else { text.get(found.start..found.end)? };
        let address = found.address(text, (found.start + whole.len()).max(found.end))?;
        // Some programs end a link at a comma or a bracket, and some read a broken one in their own way.
        let is_plain = found.scheme.is_none() || host::parse(&address).is_ok();
        let mut inner =
            if is_plain { whole.find(|c| " ,;|()[]{}<>'\"*`".contains(c)) } else { Some(found.end - found.start) };
        links.push(Link { text: whole.to_owned(), address });
        while let Some(found) = inner.and_then(|inner| next_address(whole, inner)) {
            let end = found.end + whole.get(found.end..)?.find(|c| !is_host_char(c)).unwrap_or(whole.len() - found.end);
            links.push(Link { text: crate::text::prefix(whole, 8192).to_owned(), address: found.address(whole, end)? });
            inner = Some(end).filter(|_| links.len() <= most);
        }
        if links.len() > most {
            return None;
        }
        at = found.end.max(found.start + whole.len());
    }
    Some(())
}

/// The start of a link: a scheme with its slashes, or a bare name.
struct AddressStart<'a> {
    start: usize,
    end: usize,
    /// Absent for a bare name.
    scheme: Option<&'a str>,
}

impl AddressStart<'_> {
    /// The bare name, or the URL that ends at `end` with its slashes as a browser would take them.
    fn address(&self, text: &str, end: usize) -> Option<String> {
        Some(match self.scheme {
            None => text.get(self.start..self.end)?.to_owned(),
            Some("mailto") => format!("mailto:{}", text.get(self.end..end)?),
            Some(scheme) => format!("{scheme}://{}", text.get(self.end..end)?),
        })
    }
}

fn next_address(text: &str, mut at: usize) -> Option<AddressStart<'_>> {
    loop {
        let start = at + text.get(at..)?.find(|c| is_host_char(c) || c == '/')?;
        let (before, rest) = text.split_at_checked(start)?;
        if rest.starts_with('/') {
            at = text.len() - rest.trim_start_matches(['/', '\\']).len();
            // In markup, `//host` has the scheme of its page.
            let is_target = markup_closer(before).is_some() || is_unquoted_target(before);
            if at - start > 1 && is_target && text.get(at..)?.starts_with(|c: char| !c.is_whitespace()) {
                return Some(AddressStart { start, end: at, scheme: Some("https") });
            }
            continue;
        }
        let (run, after) = rest.split_at_checked(rest.find(|c| !is_host_char(c)).unwrap_or(rest.len()))?;
        at = start + run.len();
        if let Some(after) = after.strip_prefix(':') {
            let scheme = run.rsplit(|c: char| !c.is_ascii_alphanumeric()).next().unwrap_or_default();
            let target = after.trim_start_matches(['/', '\\']);
            // After these, a browser takes any number of slashes for two.
            let known = ["http", "https", "mailto"].into_iter().find(|known| scheme.eq_ignore_ascii_case(known));
            let has_host = known.is_some() || (!scheme.is_empty() && after.strip_prefix("//") == Some(target));
            if has_host && target.starts_with(|c: char| !c.is_whitespace() && !TRAILING.contains(&c)) {
                let (start, end) = (at - scheme.len(), text.len() - target.len());
                return Some(AddressStart { start, end, scheme: known.or(Some(scheme)) });
            }
        }
        let has_mailbox = before.strip_suffix('@').is_some_and(|before| before.ends_with(char::is_alphanumeric));
        if after.starts_with('@') || (has_mailbox && !after.starts_with(['/', '\\', '#'])) {
            continue;
        }
        // A label in a script without spaces belongs to the name only where a dot joins it.
        let from = if run.starts_with('.') { before.trim_end_matches(is_unspaced).len() } else { start };
        let to = if run.ends_with('.') { text.len() - after.trim_start_matches(is_unspaced).len() } else { at };
        let longer = text.get(from..to).filter(|_| to > at).and_then(domain_in);
        if let Some(name) = longer.or_else(|| domain_in(text.get(from..at)?)) {
            let start = name.as_ptr().addr() - text.as_ptr().addr();
            return Some(AddressStart { start, end: start + name.len(), scheme: None });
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

/// The mark that ends a quoted attribute of HTML or a target of Markdown in angle brackets, if one starts here.
fn markup_closer(before: &str) -> Option<char> {
    let before = before.trim_end();
    let (opener, rest) = (before.chars().next_back()?, before.get(..before.len() - 1)?.trim_end());
    match opener {
        '"' | '\'' if rest.ends_with('=') => Some(opener),
        '<' if rest.ends_with("](") || rest.ends_with("]:") => Some('>'),
        _ => None,
    }
}

/// Whether an attribute without quotes, or a target of Markdown without brackets, starts here.
fn is_unquoted_target(before: &str) -> bool {
    let before = before.trim_end();
    ["](", "]:", "=", "url(", "URL("].iter().any(|mark| before.ends_with(mark))
}

/// The link that starts `rest`. Where markup says how far it goes, all of that counts, since a browser gets all of it.
/// In prose it ends at white space, or at the mark that closes the one before it.
fn extent<'a>(before: &str, rest: &'a str) -> &'a str {
    if let Some((target, _)) = markup_closer(before).and_then(|closer| rest.split_once(closer)) {
        return target;
    }
    let is_target = is_unquoted_target(before);
    let closers: &[char] = match before.chars().next_back() {
        Some('"') => &['"'],
        Some('\'') => &['\''],
        Some('`') => &['`'],
        Some('<') => &['>', '|'],
        Some('[') => &[']'],
        Some('=') if is_target => &['>'],
        _ => &[],
    };
    let (mut depth, is_in_brackets) = (0_usize, is_target && before.trim_end().ends_with('('));
    let end = rest.find(|c: char| {
        let closes_brackets = is_in_brackets && c == ')' && depth == 0;
        depth = if c == ')' { depth.saturating_sub(1) } else { depth + usize::from(c == '(') };
        // Markup ends only at the white space of ASCII.
        let is_space = if is_target { c.is_ascii_whitespace() } else { c.is_whitespace() || c == '<' };
        is_space || closers.contains(&c) || closes_brackets
    });
    let link = end.and_then(|end| rest.get(..end)).unwrap_or(rest);
    if is_target || before.ends_with('<') { link } else { trimmed_link(link) }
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

static ATTRIBUTE: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r#"=\s*("[^"]*"|'[^']*'|[^\s>]+)"#).ok());
static DISGUISE: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"\\([./:-])|(%2[eE]|。)|\p{Default_Ignorable_Code_Point}").ok());

/// The text as HTML or Markdown would show it, and as a browser would read the addresses in it.
fn as_shown(text: &str) -> Cow<'_, str> {
    let is_plain = text.is_ascii() && !text.contains(['&', '\\', '%', '=']);
    let (Some(attribute), Some(disguise), false) = (&*ATTRIBUTE, &*DISGUISE, is_plain) else {
        return Cow::Borrowed(text);
    };
    // A browser drops tabs and line breaks from a URL.
    let text = attribute.replace_all(text, |found: &Captures<'_>| {
        htmlize::unescape_attribute(found.get_match().as_str()).replace(['\t', '\n', '\r'], "")
    });
    let text: String = htmlize::unescape(text).nfkc().collect();
    let meant =
        |found: &Captures<'_>| found.get(1).map_or(found.get(2).map_or("", |_| "."), |mark| mark.as_str()).to_owned();
    Cow::Owned(disguise.replace_all(&text, meant).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(text: &str) -> Vec<String> {
        let texts: BTreeSet<_> = find_links(text, 100).unwrap().into_iter().map(|link| link.text).collect();
        texts.into_iter().collect()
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
            ("例子.com/x", "例子.com/x"),
            ("see example.com.谢谢", "example.com"),
            ("https://example.com/a?x=1&copy=2&amp;y=3", "https://example.com/a?x=1&copy=2&amp;y=3"),
            ("![](<https://example.com/ secret>)", "https://example.com/ secret"),
            ("![](https://example.com/...!!!)", "https://example.com/...!!!"),
            ("[1]: https://example.com/?!", "https://example.com/?!"),
        ] {
            assert_eq!(texts(text), [link], "{text}");
        }
        // A browser drops the line break.
        let broken = texts("<img src=\"https://example.com/\nsecret\">");
        assert_eq!(broken, ["https://example.com/\nsecret", "https://example.com/secret"]);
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
            "<a href=\"ht\ntps:/\n/evil.exa\nmple/x\">",
            "<img src=\"h&Tab;ttps:/&Tab;/evil.exa&Tab;mple/x\">",
            "<img src=\"/&bsol;evil.ex&shy;ample/x\">",
            "<body background=//evil.%65xample/x>",
            "![](//x@evil.example?d=1)",
        ] {
            let hosts = find_links(text, 100).unwrap().into_iter();
            let hosts: Vec<_> = hosts.filter_map(|link| host_of(&link)).collect();
            assert!(hosts.iter().any(|host| host == "evil.example"), "{text}: {hosts:?}");
        }
    }

    #[test]
    fn an_address_is_found_however_a_browser_would_take_it() {
        for text in [
            "![x](//3221225991/a)",
            "<img src=\"/\t/3221225991/x\">",
            "<img src=\"//0xc0000207/a\">",
            "[x](http:3221225991)",
            "[x](https:///3221225991/a)",
        ] {
            assert_eq!(host_of(&find_links(text, 100).unwrap()[0]).unwrap(), "192.0.2.7", "{text}");
        }
    }

    #[test]
    fn too_many_links_are_refused() {
        assert!(find_links(&"a.example ".repeat(11), 10).is_none());
        assert!(find_links(&format!("https://a.example/{}", ",b.example".repeat(11)), 10).is_none());
    }
}
