//! Finding the secrets in a harness's config, and putting variables in their place.
//!
//! In doubt a value is moved: that costs the user one `export`, and a miss would put a secret in version control.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use serde::Serialize;
use toolgate_core::config::marks_secret;
use toolgate_core::redact::Redactor;

use super::template::{TemplatePart, as_variable_name};
use super::{ImportedServer, SettingTemplate};

/// An environment variable that the gateway needs for an imported server.
#[derive(Debug, Serialize)]
pub struct RequiredVariable {
    pub name: String,
    /// The first server that reads it, by its name in the harness.
    pub server: String,
    /// Such as `env.API_KEY` or `args[2]`.
    pub place: String,
    /// Whether its value stood in the harness's config.
    pub moved: bool,
}

/// A template in a server's settings, with its place there and the name that it is given under.
struct TemplateField<'a> {
    place: String,
    name: String,
    phrase: &'a mut SettingTemplate,
}

/// Also registers the secrets, so that they are removed from all that is printed or pinned.
pub(crate) fn move_out(entries: &mut [ImportedServer], redactor: &Redactor) -> Vec<RequiredVariable> {
    let mut variables = Vec::new();
    // A name that the config reads already has a value of its own, which is not known here.
    let mut values = BTreeMap::new();
    for entry in entries.iter_mut() {
        let server = entry.original.clone();
        for TemplateField { place, phrase, .. } in slots(entry) {
            for piece in &phrase.0 {
                if let TemplatePart::Variable(name) = piece
                    && values.insert(name.clone(), None).is_none()
                    && !["HOME", "PATH"].contains(&name.as_str())
                {
                    let (name, place) = (name.clone(), place.clone());
                    variables.push(RequiredVariable { name, server: server.clone(), place, moved: false });
                }
            }
        }
    }
    for entry in entries {
        let (server, prefix) = (entry.original.clone(), entry.name.clone());
        for mut slot in slots(entry) {
            mark(&mut slot, &prefix);
            for piece in &mut slot.phrase.0 {
                let TemplatePart::Secret { variable, value } = piece else { continue };
                *variable = free_name(variable, value, &prefix, &values);
                if values.insert(variable.clone(), Some(value.clone())).is_none() {
                    let (name, place) = (variable.clone(), slot.place.clone());
                    variables.push(RequiredVariable { name, server: server.clone(), place, moved: true });
                }
            }
        }
    }
    // An `envFile` also holds plain settings, which a tool's description may well repeat.
    let secrets = values.into_iter().filter_map(|(name, value)| Some((name, value?)));
    let secrets = secrets.filter(|(name, value)| is_secret_name(name) || !spans(value, false).is_empty());
    redactor.register(secrets.map(|(_, value)| value));
    variables
}

fn free_name(wanted: &str, value: &str, server: &str, taken: &BTreeMap<String, Option<String>>) -> String {
    let is_free = |name: &String| match taken.get(name) {
        Some(known) => known.as_deref() == Some(value),
        None => std::env::var(name).ok().is_none_or(|set| set == value),
    };
    let numbered = (2..).map(|number| as_variable_name(&format!("{server}_{number}_{wanted}")));
    let plain = [wanted.to_owned(), as_variable_name(&format!("{server}_{wanted}"))];
    plain.into_iter().chain(numbered).find(is_free).unwrap_or_default()
}

fn slots(entry: &mut ImportedServer) -> Vec<TemplateField<'_>> {
    let mut slots = Vec::new();
    for (place, phrase) in [("command", &mut entry.command), ("url", &mut entry.url), ("cwd", &mut entry.cwd)] {
        let Some(phrase) = phrase else { continue };
        slots.push(TemplateField { place: place.to_owned(), name: String::new(), phrase });
    }
    let mut flag = String::new();
    for (position, phrase) in entry.args.iter_mut().enumerate() {
        let text = phrase.written();
        let name = std::mem::take(&mut flag);
        if text.starts_with('-') && text.len() < 40 && !text.contains(['=', ' ']) {
            flag.clone_from(&text);
        }
        let name = if text.starts_with("--") { String::new() } else { name };
        slots.push(TemplateField { place: format!("args[{position}]"), name, phrase });
    }
    for (place, pairs) in [("env", &mut entry.env), ("headers", &mut entry.headers), ("oauth", &mut entry.client)] {
        for (name, phrase) in pairs {
            slots.push(TemplateField { place: format!("{place}.{name}"), name: name.clone(), phrase });
        }
    }
    slots
}

/// Turns each secret in a template into a part of its own.
fn mark(slot: &mut TemplateField<'_>, server: &str) {
    let is_whole = slot.phrase.0.len() == 1;
    for piece in std::mem::take(&mut slot.phrase.0) {
        let TemplatePart::Text(text) = piece else {
            slot.phrase.0.push(piece);
            continue;
        };
        let whole = after_scheme(&text, 0)..text.len();
        let value = text.get(whole.clone()).unwrap_or_default();
        // Beside a variable, short text is a separator or a user's name.
        let is_named = is_secret_name(&slot.name) && could_be_secret(value) && (is_whole || value.len() >= 8);
        let found = if is_named { vec![whole] } else { spans(&text, slot.place == "url") };
        let mut done = 0;
        for span in found {
            let keeps_name = slot.place.starts_with("env.") && span.len() == text.len() && is_whole;
            let name = match slot.name.as_str() {
                name if keeps_name => name.to_owned(),
                name if name.eq_ignore_ascii_case("authorization") => format!("{server}_token"),
                name if is_named => format!("{server}_{name}"),
                _ => server.to_owned(),
            };
            // By this ending the gateway knows to keep the value out of results and logs.
            let variable = as_variable_name(&if marks_secret(&name) { name } else { format!("{name}_secret") });
            let part = |range: Range<usize>| text.get(range).unwrap_or_default().to_owned();
            slot.phrase.0.push(TemplatePart::Text(part(done..span.start)));
            slot.phrase.0.push(TemplatePart::Secret { variable, value: part(span.clone()) });
            done = span.end;
        }
        slot.phrase.0.push(TemplatePart::Text(text.get(done..).unwrap_or_default().to_owned()));
    }
}

/// Wider than what marks a secret for the gateway: `API_KEY_2` counts, and `TOKEN_URL` does not.
fn is_secret_name(name: &str) -> bool {
    const PLAIN_ENDINGS: [&str; 16] = [
        "url", "uri", "endpoint", "host", "port", "file", "path", "dir", "mode", "type", "method", "name", "user",
        "username", "timeout", "limit",
    ];
    let name = name.to_ascii_lowercase();
    let words: Vec<_> = name.split(|c: char| !c.is_ascii_alphanumeric()).collect();
    let marks = |word: &&str| {
        let word = word.trim_end_matches(|c: char| c.is_ascii_digit());
        marks_secret(word) || ["pwd", "pw", "jwt", "bearer", "keys", "secrets", "session"].contains(&word)
    };
    name != "pwd" && words.iter().any(marks) && !words.last().is_some_and(|last| PLAIN_ENDINGS.contains(last))
}

/// Not a switch, a reference that the server expands, or the path of a file that holds the secret.
fn could_be_secret(value: &str) -> bool {
    let is_switch = ["", "0", "1", "true", "false", "none"].contains(&value.to_ascii_lowercase().as_str());
    let is_reference = value.starts_with("${") && value.ends_with('}');
    let is_file = value.starts_with('/') && std::path::Path::new(value).exists();
    !(is_switch || is_reference || is_file)
}

fn after_scheme(text: &str, start: usize) -> usize {
    let starts =
        |scheme: &&str| text.get(start..start + scheme.len()).is_some_and(|head| head.eq_ignore_ascii_case(scheme));
    start + ["Bearer ", "Basic ", "Token "].into_iter().find(starts).map_or(0, str::len)
}

/// The regular expressions that find secrets in a harness's config.
struct SecretPatterns {
    /// The password in a URL, or a token in the place of its user.
    userinfo: Regex,
    /// `name=`, `"name": ` or `--name `, before a value.
    label: Regex,
    word: Regex,
    known_token: Regex,
    uuid: Regex,
}

static PATTERNS: LazyLock<Option<SecretPatterns>> = LazyLock::new(|| {
    Some(SecretPatterns {
        userinfo: Regex::new(r#"://(?:[^\s:/@"']*:([^\s"'?]+)|([^\s:/@"']{16,}))@"#).ok()?,
        label: Regex::new(r#"([A-Za-z][A-Za-z0-9_.-]*)["']?[ \t]*[=:][ \t]*["']?|--([A-Za-z][A-Za-z0-9_-]*) +["']?"#).ok()?,
        word: Regex::new(r"[A-Za-z0-9_+-]{20,}=*").ok()?,
        known_token: Regex::new(concat!(
            r"(?s:-----BEGIN [A-Z ]*PRIVATE KEY.*)|eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_.-]+|(?i:bearer) +([A-Za-z0-9_.~+/=-]{8,})|",
            r"\b(?:gh[pousr]_|github_pat_|glpat-|sk-|[sr]k_(?:live|test)_|xox[a-z]-|A[KS]IA|AIza|hf_|ntn_)[A-Za-z0-9_-]{12,}",
        ))
        .ok()?,
        uuid: Regex::new(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}").ok()?,
    })
});

/// The secrets within a text, in order and apart. Some hosted servers take a UUID in their address for a key.
fn spans(text: &str, is_address: bool) -> Vec<Range<usize>> {
    let Some(patterns) = &*PATTERNS else { return std::iter::once(0..text.len()).collect() };
    let innermost = |found: regex::Captures<'_>| found.iter().flatten().last().map(|part| part.range());
    let mut spans: Vec<_> = patterns.userinfo.captures_iter(text).filter_map(innermost).collect();
    spans.extend(patterns.known_token.captures_iter(text).filter_map(innermost));
    spans.extend(patterns.uuid.find_iter(text).filter(|_| is_address).map(|found| found.range()));
    let mut labelled_to = 0;
    for label in patterns.label.captures_iter(text) {
        let (whole, [name]) = label.extract();
        let start = after_scheme(text, label.get_match().end());
        if start < labelled_to || !is_secret_name(name) {
            continue;
        }
        let rest = text.get(start..).unwrap_or_default();
        let before = text.get(..label.get_match().start());
        let is_first = before.is_some_and(|before| before.bytes().all(|byte| byte == b'-'));
        let length = match whole.chars().last() {
            Some(quote @ ('"' | '\'')) => rest.find(quote),
            // A whole argument, as in `--password=a&b` or `Cookie: a=1; b=2`.
            _ if is_first && (text.starts_with('-') || whole.contains(':') || !rest.contains(' ')) => None,
            _ => rest.find(['&', ';', ' ', '"', '\'']),
        };
        labelled_to = start + length.unwrap_or(rest.len());
        // `auth:8080` in a URL is a host and its port.
        if before.is_some_and(|before| before.ends_with("//")) || rest.starts_with("//") {
            labelled_to = start;
        } else if text.get(start..labelled_to).is_some_and(could_be_secret) {
            spans.push(start..labelled_to);
        }
    }
    if !text.starts_with(['/', '.', '~']) {
        // A commit or an image is pinned by its hash.
        let is_pin = |start| {
            text.get(..start).is_some_and(|before: &str| before.ends_with(['@', '#']) || before.ends_with("sha256:"))
        };
        let random = patterns.word.find_iter(text).filter(|word| looks_random(word.as_str()) && !is_pin(word.start()));
        spans.extend(random.map(|word| word.range()));
    }
    spans.sort_by_key(|span| span.start);
    spans.dedup_by(|later, earlier| {
        let overlaps = later.start <= earlier.end;
        earlier.end = if overlaps { earlier.end.max(later.end) } else { earlier.end };
        overlaps
    });
    spans
}

/// Names are made of words, which are short or have no digits among their letters.
fn looks_random(word: &str) -> bool {
    word.split(['-', '_', '+']).any(|run| {
        let digits = run.bytes().filter(u8::is_ascii_digit).count();
        run.len() >= 16 && digits >= 2 && digits < run.len()
    })
}
