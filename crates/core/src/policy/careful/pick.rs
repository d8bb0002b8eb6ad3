//! Selects values from an answer. An answer of an unexpected shape is never mistaken for an empty one.

use crate::call::{ResultType, ToolResult};
use crate::config::Selector;
use crate::json::{Json, JsonError, Raw};
use crate::policy::shape::nodes;

const MAX_MATCHES: usize = 100_000;
const MAX_DEPTH: usize = 64;
/// The selector of a whole answer.
const WHOLE: &str = "$";

/// The content of an MCP result, as JSON and as text.
pub(crate) struct ResultContent {
    /// Its `structuredContent`, or else its text read as JSON, or else that text.
    json: Json,
    pub text: String,
    pub is_error: bool,
}

impl ResultContent {
    pub(crate) fn of(result: &Raw) -> Result<Self, String> {
        let too_large = |cause: JsonError| format!("gave too much JSON: {cause}");
        let ambiguous = || "gave JSON that can be read in two ways".to_owned();
        let result = ToolResult::parse(result).map_err(too_large)?;
        if result.is_ambiguous {
            return Err(ambiguous());
        }
        if result.status.result_type != ResultType::Complete {
            return Err("asked for input".to_owned());
        }
        let text = result.texts().collect::<Vec<_>>().join("\n");
        let json = match result.structured_content().filter(|content| **content != Json::Null) {
            Some(content) => content.clone(),
            None => match Raw::parse(text.clone().into(), MAX_DEPTH) {
                Ok(raw) => Json::parse(raw.within_result_limit().map_err(too_large)?).map_err(|_| ambiguous())?,
                Err(_) => Json::String(text.clone()),
            },
        };
        Ok(Self { json, text, is_error: result.status.is_error })
    }

    /// Where text is wanted, the whole answer is its text less the line end, even if that reads as a number.
    pub(crate) fn pick(&self, selector: &Selector, wants_text: bool) -> Result<Option<Json>, String> {
        if wants_text && selector.as_str() == WHOLE && !self.text.is_empty() {
            return Ok(Some(Json::String(self.text.trim_end_matches(['\r', '\n']).to_owned())));
        }
        pick(selector, &self.json)
    }
}

/// What selectors are applied to in an MCP result, unless that cannot be read.
pub fn result_json(result: &Raw) -> Option<Json> {
    let content = ResultContent::of(result).ok()?;
    // A selector of the whole answer leaves out the line end.
    Some(match content.json {
        Json::String(text) => Json::String(text.trim_end_matches(['\r', '\n']).to_owned()),
        json => json,
    })
}

/// The value that a selector names. One with a wildcard or a filter gives a list, and nothing if what it searches is
/// not there, or if an item lacks what is asked of each.
pub(crate) fn pick(selector: &Selector, json: &Json) -> Result<Option<Json>, String> {
    let find = |text: &str| if text == WHOLE { Ok(vec![json]) } else { nodes(&text.parse()?, json, MAX_MATCHES) };
    let found = find(selector.as_str())?;
    let Some((searched, items)) = selector.json_path().and_then(|_| fan(selector.as_str())) else {
        return Ok(found.first().map(|value| (*value).clone()));
    };
    let is_there = matches!(find(searched)?.as_slice(), [Json::Array(_) | Json::Object(_)]);
    Ok((is_there && find(items)?.len() == found.len()).then(|| Json::Array(found.into_iter().cloned().collect())))
}

/// A JSONPath up to its first step that may match many values, and up to the end of its last such step.
fn fan(path: &str) -> Option<(&str, &str)> {
    let (mut first, mut end, mut step, mut is_many) = (None, 0, 0, false);
    let (mut depth, mut quote, mut previous) = (0_usize, None, '$');
    for (at, c) in path.char_indices().chain([(path.len(), '.')]) {
        match (quote, c) {
            (Some(_), _) if previous == '\\' => {
                previous = ' ';
                continue;
            }
            (Some(open), _) if c == open => quote = None,
            (Some(_), _) => {}
            (None, '\'' | '"') => quote = Some(c),
            (None, '.' | '[') if depth == 0 => {
                if previous == '.' {
                    is_many = true;
                } else if std::mem::take(&mut is_many) {
                    (first, end, step) = (first.or(Some(step)), at, at);
                } else {
                    step = at;
                }
                depth += usize::from(c == '[');
            }
            (None, '[') => depth += 1,
            (None, ']') => depth = depth.saturating_sub(1),
            (None, '*' | '?' | ':' | ',') => is_many = true,
            (None, _) => {}
        }
        previous = c;
    }
    path.get(..first?).zip(path.get(..end))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_missing_list_is_not_an_empty_one() {
        let answer = Json::from(&json!({ "none": [], "a*": 1, "refs": [{ "id": 1, "on": true }, { "id": 2 }] }));
        let cases = [
            ("none", Some("[]")),
            ("$.none[*].id", Some("[]")),
            ("$['a*']", Some("1")),
            ("$.refs[1].id", Some("2")),
            ("$.refs[*].id", Some("[1,2]")),
            ("$..id", Some("[1,2]")),
            ("$.refs[?@.id > 1].id", Some("[2]")),
            ("$.refs[?@.id > 2]", Some("[]")),
            ("$.rfs[*].id", None),
            ("$.rfs[?@.id > 2]", None),
            ("$.refs[*].on", None),
            ("$['a*'][*]", None),
        ];
        for (selector, expected) in cases {
            let found = pick(&selector.parse().unwrap(), &answer).unwrap();
            assert_eq!(found.map(|found| found.canonical()).as_deref(), expected, "{selector}");
        }
    }
}
