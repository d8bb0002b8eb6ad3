//! The input of one tool call, as its harness gives it.

use std::cell::RefCell;

use anyhow::{Context, ensure};
use toolgate_core::json::Json;

/// Keys that tell a person about a call, or order it among others, and change nothing that it does.
const DESCRIPTIVE: [&str; 6] = ["description", "explanation", "justification", "summary", "title", "wait_for_previous"];

/// The input of one tool call.
/// It remembers which keys were taken, so that no other key is lost when the call is translated.
pub(crate) struct ToolInput<'a> {
    json: &'a Json,
    taken: RefCell<Vec<&'static str>>,
}

impl<'a> ToolInput<'a> {
    pub(crate) fn new(json: &'a Json) -> Self {
        Self { json, taken: RefCell::default() }
    }

    pub(crate) fn whole(&self) -> String {
        self.json.canonical()
    }

    /// A value, which stays among the rest. Null counts as absent.
    pub(crate) fn get(&self, key: &str) -> Option<&'a Json> {
        self.json.get(key).filter(|value| **value != Json::Null)
    }

    /// The same, for text that is not empty.
    pub(crate) fn get_text(&self, key: &str) -> Option<&'a str> {
        self.get(key)?.as_str().filter(|text| !text.is_empty())
    }

    /// Whether a switch is given as anything but false.
    pub(crate) fn is_on(&self, key: &str) -> bool {
        self.get(key).is_some_and(|value| *value != Json::Bool(false))
    }

    pub(crate) fn take(&self, key: &'static str) -> Option<&'a Json> {
        self.taken.borrow_mut().push(key);
        self.get(key)
    }

    /// Takes the text under whichever of these keys is given.
    pub(crate) fn take_optional(&self, keys: &[&'static str]) -> anyhow::Result<Option<&'a str>> {
        let mut given = keys.iter().filter_map(|key| Some((key, self.take(key)?)));
        let first = given.next().map(|(key, value)| value.as_str().with_context(|| format!("`{key}` must be text")));
        // A harness would obey one of them, and the other would be judged.
        ensure!(given.next().is_none(), "only one of `{}` may be given", keys.join("`, `"));
        first.transpose()
    }

    pub(crate) fn take_text(&self, keys: &[&'static str]) -> anyhow::Result<&'a str> {
        self.take_optional(keys)?.with_context(|| format!("`{}` is missing", keys.join("` or `")))
    }

    /// Every key that was not taken and may change what the call does, as the text of a JSON object.
    pub(crate) fn rest(&self) -> Option<String> {
        let taken = self.taken.borrow();
        let rest = self.json.members().iter().filter(|(key, value)| {
            *value != Json::Null && !taken.contains(&key.as_str()) && !DESCRIPTIVE.contains(&key.as_str())
        });
        let rest: Vec<_> = rest.cloned().collect();
        (!rest.is_empty()).then(|| Json::Object(rest).canonical())
    }
}
