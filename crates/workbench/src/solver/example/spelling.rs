//! Arguments that may yield the resource which the solver chose. They are guesses, and `shape` says which is right.

mod sql;

use toolgate_core::config::{Binding, Pattern};

use crate::solver::model::{BoundResource, Choice, VariableKey};

/// How many texts are tried against a binding's patterns.
const MAX_GUESSES: usize = 60_000;

/// An argument's value that may yield the resource which the solver chose.
#[derive(Clone)]
pub(crate) struct ArgumentGuess {
    pub value: String,
    /// Further arguments that a template reads.
    pub others: Vec<(String, String)>,
}

/// Whether it is the kind of text that the solver gives where any would do.
pub(crate) fn is_made_up(text: &str) -> bool {
    text.chars().count() <= 1 && !text.starts_with(|c: char| c.is_ascii_lowercase() || c.is_ascii_digit())
}

pub(crate) fn candidates(bound: &BoundResource<'_>, choice: &Choice) -> Vec<ArgumentGuess> {
    if let Some((dialect, schema)) = bound.binding.and_then(|(_, binding)| binding.database()) {
        let queries = sql::queries(dialect, schema, &bound.slot, choice);
        return queries.into_iter().map(|value| ArgumentGuess { value, others: Vec::new() }).collect();
    }
    let attribute = |name| VariableKey::Attribute(bound.slot.clone(), name);
    let literal = choice.text(&VariableKey::Id(bound.slot.clone())).unwrap_or_default();
    let id: String = literal.chars().map(|c| if c.is_control() { 'a' } else { c }).collect();
    let scheme = choice.text(&attribute("scheme")).filter(|scheme| !is_made_up(scheme));
    let mut ids = match bound.type_name {
        "Path" => paths(&id, choice.text(&attribute("name")), choice.text(&attribute("extension"))),
        "Host" => {
            let text = choice.text(&VariableKey::Argument(vec![bound.slot.selector.clone()], bound.slot.view));
            addresses(&id, scheme, choice.long(&attribute("port")), text)
        }
        _ if bound.binding.is_some_and(|(_, binding)| binding.email) => {
            let domain = choice.text(&VariableKey::Parent(bound.slot.clone())).filter(|domain| !is_made_up(domain));
            let domain = domain.unwrap_or("example.net");
            let named = id.contains('@').then(|| id.clone());
            named
                .into_iter()
                .chain([format!("a@{domain}"), format!("a@a{domain}"), "a@example.net".to_owned()])
                .collect()
        }
        "Uri" if id.contains(':') => vec![id.clone(), format!("{id}a")],
        "Uri" => vec![format!("{}:///{id}", scheme.unwrap_or("file")), format!("note:///{id}"), id],
        _ if is_made_up(&id) => vec!["a".to_owned(), "1".to_owned(), id],
        _ => vec![id.clone(), format!("{id}a")],
    };
    ids.push(literal.to_owned());
    let alone = |value| ArgumentGuess { value, others: Vec::new() };
    let Some((selector, binding)) = bound.binding else { return ids.into_iter().map(alone).collect() };
    let parent = choice.text(&VariableKey::Parent(bound.slot.clone())).filter(|parent| !is_made_up(parent));
    let mut spellings: Vec<_> =
        ids.iter().map(|id| untemplate(id, binding.template.as_deref(), selector.as_str())).collect();
    let parent_template = binding.parent.as_ref().and_then(|parent| parent.template.as_deref());
    let parent_argument = parent_template.and_then(|template| template.strip_prefix('{')?.strip_suffix('}'));
    if let (Some(name), Some(parent), Some(mut in_parent)) = (parent_argument, parent, spellings.first().cloned()) {
        in_parent.others.push((name.to_owned(), parent.to_owned()));
        spellings.push(in_parent);
    }
    spellings.extend(guesses(binding, literal, parent).into_iter().map(alone));
    spellings
}

fn paths(id: &str, name: Option<&str>, extension: Option<&str>) -> Vec<String> {
    let name = name.filter(|name| !is_made_up(name)).map_or("a".to_owned(), |name| name.replace(char::is_control, "a"));
    let ending = extension.filter(|text| !is_made_up(text)).map(|text| format!(".{text}")).unwrap_or_default();
    let folder = id.trim_end_matches('/');
    vec![
        id.to_owned(),
        format!("{folder}/{name}{ending}"),
        format!("{folder}/{name}"),
        format!("{id}{ending}"),
        format!("{folder}/a{name}"),
    ]
}

fn addresses(id: &str, scheme: Option<&str>, port: Option<i64>, text: Option<&str>) -> Vec<String> {
    let name = id.to_lowercase();
    let named = (!is_made_up(id)).then(|| if name.contains(':') { format!("[{name}]") } else { name });
    let names = named.into_iter().chain(["example.net", "intranet.internal"].map(str::to_owned));
    let port = port.filter(|port| *port > 0).map(|port| format!(":{port}")).unwrap_or_default();
    let forms = names.flat_map(|name| {
        let (url, mail) = (format!("{}://{name}{port}/", scheme.unwrap_or("https")), format!("a@{name}"));
        let around = text.into_iter().flat_map(|text| [format!("{text}{name}/"), format!("{url}{text}")]);
        let around: Vec<_> = around.collect();
        let usual = if scheme == Some("mailto") { [mail, url] } else { [url, mail] };
        usual.into_iter().chain([format!("http://{name}{port}/"), name]).chain(around)
    });
    forms.collect()
}

/// Takes an id apart into the arguments that its template joins.
fn untemplate(id: &str, template: Option<&str>, argument: &str) -> ArgumentGuess {
    let mut spelling = ArgumentGuess { value: id.to_owned(), others: Vec::new() };
    let mut pieces = template.unwrap_or_default().split('{');
    let mut rest = pieces.next().and_then(|start| id.strip_prefix(start)).unwrap_or(id);
    for (name, after) in pieces.filter_map(|piece| piece.split_once('}')) {
        let (part, next) = rest.split_once(after).filter(|_| !after.is_empty()).unwrap_or((rest, ""));
        let part = if is_made_up(part) { "a" } else { part }.to_owned();
        match name == "value" || name == argument {
            true => spelling.value = part,
            false => spelling.others.push((name.to_owned(), part)),
        }
        rest = next;
    }
    spelling
}

/// The shortest texts that fit a binding's patterns: one with this id, one with this parent, and any.
fn guesses(binding: &Binding, id: &str, parent: Option<&str>) -> Vec<String> {
    let of_parent = binding.parent.as_ref().and_then(|parent| parent.pattern.as_ref());
    let patterns: Vec<&Pattern> = binding.pattern.iter().chain(of_parent).collect();
    let found = |regex: &regex::Regex, text: &str| {
        regex.captures(text).and_then(|found| Some(found.get(1).or(found.get(0))?.as_str().to_owned()))
    };
    let known = [id].into_iter().filter(|id| !is_made_up(id)).chain(parent);
    let marks = patterns.iter().flat_map(|pattern| pattern.as_str().matches(['-', '.', '/', ':', '#', '@', '_']));
    let mut pieces: Vec<_> = ["a", "1", "A"].into_iter().chain(known).chain(marks).collect();
    pieces.sort_unstable();
    pieces.dedup();
    let longer = |texts: &Vec<String>| {
        let texts = texts.iter().take(MAX_GUESSES);
        Some(texts.flat_map(|text| pieces.iter().map(move |piece| format!("{text}{piece}"))).collect())
    };
    let texts = std::iter::successors(Some(vec![String::new()]), longer).flatten();
    let mut best = [None, None, None];
    for text in texts.take(if patterns.is_empty() { 0 } else { MAX_GUESSES }) {
        let own = binding.pattern.as_ref().map_or(Some(text.clone()), |pattern| found(&pattern.whole, &text));
        let Some(own) = own else { continue };
        let above = of_parent.map(|pattern| found(&pattern.anywhere, &own));
        let is_in_parent = parent.is_none() || above.as_ref().and_then(Option::as_deref) == parent;
        let fits = [own == id, is_in_parent, true];
        for (best, _) in best.iter_mut().zip(fits).filter(|(_, fits)| *fits && above != Some(None)) {
            best.get_or_insert_with(|| text.clone());
        }
        if best.iter().skip(1).all(Option::is_some) && (text.len() > id.len() || binding.pattern.is_none()) {
            break;
        }
    }
    best.into_iter().flatten().collect()
}
