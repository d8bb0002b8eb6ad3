//! OpenAPI's styles of writing a value in a path, a query, a header or a form.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;

use crate::json::Json;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// How a parameter's value is written in a request. Most are OpenAPI's styles.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum ParameterStyle {
    Simple,
    Label,
    Matrix,
    Form,
    SpaceDelimited,
    PipeDelimited,
    /// Swagger's `tsv`.
    TabDelimited,
    DeepObject,
    /// The value's JSON text, which OpenAPI asks for with `content`.
    Json,
    /// A file, or a list of files, in a body.
    #[serde(skip)]
    File,
}

impl ParameterStyle {
    /// Its name in the digest of a pin, which must stay the same.
    pub(crate) fn pinned_name(self) -> &'static str {
        match self {
            Self::Simple => "Simple",
            Self::Label => "Label",
            Self::Matrix => "Matrix",
            Self::Form => "Form",
            Self::SpaceDelimited => "SpaceDelimited",
            Self::PipeDelimited => "PipeDelimited",
            Self::TabDelimited => "TabDelimited",
            Self::DeepObject => "DeepObject",
            Self::Json => "Json",
            Self::File => "File",
        }
    }
}

pub(crate) fn escaped(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

/// A value in a path or a header. `escape` is applied to the data, and not to the style's own marks.
pub(crate) fn inline(
    name: &str,
    value: &Json,
    (style, explode): (ParameterStyle, bool),
    escape: impl Fn(&str) -> String,
) -> Result<String, String> {
    let named = format!(";{}=", escape(name));
    let (start, between) = match (style, value) {
        (ParameterStyle::Json, _) => return Ok(escape(&value.canonical())),
        (ParameterStyle::Label, _) => (".", if explode { "." } else { "," }),
        (ParameterStyle::Matrix, Json::Object(_)) if explode => (";", ";"),
        (ParameterStyle::Matrix, _) => (named.as_str(), if explode { named.as_str() } else { "," }),
        _ => ("", ","),
    };
    let mark = between.chars().next().unwrap_or(',');
    let items = match value {
        Json::Object(members) if explode => {
            let part = |text: &str| without(&[mark, '='], text).map(&escape);
            let pair = |(key, value): &(String, Json)| Ok(format!("{}={}", part(key)?, part(&scalar(value)?)?));
            members.iter().map(pair).collect::<Result<_, String>>()?
        }
        _ => items(value, mark, &escape)?,
    };
    if items.iter().all(String::is_empty) && style != ParameterStyle::Simple {
        return Err("is empty".to_owned());
    }
    Ok(format!("{start}{}", items.join(between)))
}

/// A value in a query or a form: keys as they are, each with its escaped value.
pub(crate) fn pairs(
    name: &str,
    value: &Json,
    (style, explode): (ParameterStyle, bool),
) -> Result<Vec<(String, String)>, String> {
    let pair = |key: &str, value: &Json| Ok((key.to_owned(), escaped(&scalar(value)?)));
    let (mark, between) = match (style, value) {
        (ParameterStyle::Json, _) => return Ok(vec![(name.to_owned(), escaped(&value.canonical()))]),
        (ParameterStyle::DeepObject, _) => return deep(name, value),
        (_, Json::Array(items)) if explode || items.is_empty() => {
            return items.iter().map(|item| pair(name, item)).collect();
        }
        (_, Json::Object(members)) if explode => {
            let given = members.iter().filter(|(_, value)| *value != Json::Null);
            return given.map(|(key, value)| pair(key, value)).collect();
        }
        (ParameterStyle::SpaceDelimited, _) => (' ', "%20"),
        (ParameterStyle::PipeDelimited, _) => ('|', "%7C"),
        (ParameterStyle::TabDelimited, _) => ('\t', "%09"),
        _ => (',', ","),
    };
    Ok(vec![(name.to_owned(), items(value, mark, escaped)?.join(between))])
}

fn deep(name: &str, value: &Json) -> Result<Vec<(String, String)>, String> {
    // Each key repeats those above it, so without a bound a small value could make a huge query.
    if name.len() > 256 {
        return Err("has keys that are too long".to_owned());
    }
    let inner: Vec<(String, &Json)> = match value {
        Json::Null => Vec::new(),
        Json::Array(items) => items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect(),
        Json::Object(members) => members.iter().map(|(key, value)| (key.clone(), value)).collect(),
        plain => return Ok(vec![(name.to_owned(), escaped(&scalar(plain)?))]),
    };
    let nested = inner.iter().map(|(key, value)| deep(&format!("{name}[{}]", without(&['[', ']'], key)?), value));
    Ok(nested.collect::<Result<Vec<_>, _>>()?.concat())
}

/// One value, a list's items, or an object's keys and values in turn.
fn items(value: &Json, mark: char, escape: impl Fn(&str) -> String) -> Result<Vec<String>, String> {
    let texts = match value {
        Json::Array(items) => items.iter().map(scalar).collect::<Result<Vec<_>, _>>()?,
        Json::Object(members) => {
            members.iter().flat_map(|(key, value)| [Ok(key.clone()), scalar(value)]).collect::<Result<_, _>>()?
        }
        plain => return Ok(vec![escape(&scalar(plain)?)]),
    };
    texts.iter().map(|text| without(&[mark], text).map(&escape)).collect()
}

/// Most servers decode before they split, so escaping a separator would not keep one item from becoming two.
fn without<'a>(marks: &[char], text: &'a str) -> Result<&'a str, String> {
    match text.chars().find(|character| marks.contains(character)) {
        Some(mark) => Err(format!("has an item with {mark:?} in it, which is what separates the items")),
        None => Ok(text),
    }
}

pub(crate) fn scalar(value: &Json) -> Result<String, String> {
    match value {
        Json::String(text) => Ok(text.clone()),
        Json::Number(number) => Ok(number.canonical()),
        Json::Bool(value) => Ok(value.to_string()),
        _ => Err("holds a list, an object or null where only text, a number or a boolean can be sent".to_owned()),
    }
}
