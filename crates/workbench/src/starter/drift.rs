//! How a server's tools differ from their pins, in a form that a person can review.
//!
//! Every text in here has had its hidden characters made visible. A page must still escape it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use serde::Serialize;
use similar::{ChangeTag, TextDiff};
use toolgate_core::catalog::{ServerPins, ToolDefinition};
use toolgate_core::json::Json;
use toolgate_core::text::{excerpt, visible, visible_json};

/// Past this, the diff is still right, though it may be longer than it need be.
const DIFF_TIME: Duration = Duration::from_millis(200);

/// The differences between a server's tools and their pins.
#[derive(Debug, Default, Serialize)]
pub struct ServerDrift {
    /// How many tools the server offers now.
    pub tools: usize,
    pub changes: Vec<ToolChange>,
}

/// The differences between one tool and its pin.
#[derive(Debug, Serialize)]
pub struct ToolChange {
    pub tool: String,
    pub change: ToolChangeKind,
    /// Whether the new definition holds characters that a person would not see.
    pub hidden_characters: bool,
    pub fields: Vec<FieldChange>,
}

/// The way in which a tool differs from its pin.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ToolChangeKind {
    Added,
    Changed,
    Vanished,
    /// It had vanished, and is back as it was.
    Returned,
}

/// The diff of one field of a tool's definition.
#[derive(Debug, Serialize)]
pub struct FieldChange {
    /// Such as `description` or `inputSchema.properties.path.type`.
    pub field: String,
    pub lines: Vec<DiffLine>,
}

/// One line of a field's diff.
#[derive(Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "line", content = "text", rename_all = "lowercase")]
pub enum DiffLine {
    Same(String),
    Removed(String),
    Added(String),
    /// Unchanged lines that are left out.
    Gap,
}

impl ServerDrift {
    /// `fresh` is what [`ServerPins::refreshed`] made of `pinned`.
    pub fn between(pinned: &ServerPins, fresh: &ServerPins) -> Self {
        let changes = fresh.tools.iter().filter_map(|(name, live)| {
            let change = ToolChange::between(pinned.tools.get(name), live);
            match (pinned.vanished.contains(name), fresh.vanished.contains(name)) {
                _ if !change.fields.is_empty() || change.change == ToolChangeKind::Added => Some(change),
                (false, true) => Some(ToolChange { change: ToolChangeKind::Vanished, ..change }),
                (true, false) => Some(ToolChange { change: ToolChangeKind::Returned, ..change }),
                _ => None,
            }
        });
        Self { tools: fresh.tools.len().saturating_sub(fresh.vanished.len()), changes: changes.collect() }
    }
}

impl ToolChange {
    /// It has no fields when the two are alike in all that a pin vouches for.
    pub fn between(pinned: Option<&ToolDefinition>, live: &ToolDefinition) -> Self {
        let mut fields = Vec::new();
        compare(pinned.map(ToolDefinition::reviewed).as_ref(), Some(&live.reviewed()), &mut Vec::new(), &mut fields);
        fields.retain(|change| change.field != "name");
        Self {
            tool: shown(live.name()),
            change: if pinned.is_some() { ToolChangeKind::Changed } else { ToolChangeKind::Added },
            hidden_characters: has_hidden_characters(live),
            fields,
        }
    }
}

pub fn has_hidden_characters(definition: &ToolDefinition) -> bool {
    fn within(json: &Json) -> bool {
        // One U+FE0F after a symbol only gives it colour.
        let after_symbol = |part: &str| part.ends_with(|last: char| !last.is_ascii());
        let in_text = |text: &str| {
            !text.rsplit('\u{fe0f}').skip(1).all(after_symbol)
                || text.split(['\n', '\r', '\t', '\u{fe0f}']).any(|part| visible(part) != part)
        };
        json.as_str().is_some_and(in_text)
            || json.items().iter().any(within)
            || json.members().iter().any(|(key, value)| in_text(key) || within(value))
    }
    within(&definition.json())
}

fn compare<'a>(old: Option<&'a Json>, new: Option<&'a Json>, path: &mut Vec<&'a str>, found: &mut Vec<FieldChange>) {
    let opens = match (old, new) {
        (Some(Json::Object(_)), Some(Json::Object(_))) => true,
        // A new schema is shown one argument to a line.
        (None, Some(Json::Object(members))) | (Some(Json::Object(members)), None) => {
            !members.is_empty() && matches!(path.as_slice(), [] | ["inputSchema"] | ["inputSchema", "properties"])
        }
        _ => false,
    };
    if opens {
        let mut members = BTreeMap::<_, (_, _)>::new();
        for (key, value) in old.map(Json::members).unwrap_or_default() {
            members.entry(key).or_default().0 = Some(value);
        }
        for (key, value) in new.map(Json::members).unwrap_or_default() {
            members.entry(key).or_default().1 = Some(value);
        }
        for (key, (old, new)) in members {
            path.push(key);
            compare(old, new, path, found);
            path.pop();
        }
    } else if old.map(Json::canonical) != new.map(Json::canonical) {
        let is_prose = matches!(path.last(), Some(&"description" | &"title"))
            && old.iter().chain(&new).all(|value| value.as_str().is_some());
        let text = |value: &Json| match value.as_str().filter(|_| is_prose) {
            Some(prose) => prose.to_owned(),
            None => visible_json(&value.canonical()).into_owned(),
        };
        // A key that is new is shown whole, since it too is text for the model. Those above it repeat, and are cut.
        let above = path.iter().rev().skip(1).rev().map(|key| excerpt(key));
        let field = above.chain(path.last().map(|key| shown(key))).collect::<Vec<_>>().join(".");
        found.push(FieldChange { field, lines: lines(old.map(text).as_deref(), new.map(text).as_deref()) });
    }
}

fn lines(old: Option<&str>, new: Option<&str>) -> Vec<DiffLine> {
    let [old, new] = [old, new].map(|text| text.map(|text| text.split('\n').collect::<Vec<_>>()).unwrap_or_default());
    let diff = TextDiff::configure().timeout(DIFF_TIME).diff_slices(&old, &new);
    let mut lines = Vec::new();
    for group in diff.grouped_ops(1) {
        lines.extend((!lines.is_empty()).then_some(DiffLine::Gap));
        lines.extend(group.iter().flat_map(|operation| diff.iter_changes(operation)).map(|change| {
            let text = shown(change.value());
            match change.tag() {
                ChangeTag::Equal => DiffLine::Same(text),
                ChangeTag::Delete => DiffLine::Removed(text),
                ChangeTag::Insert => DiffLine::Added(text),
            }
        }));
    }
    lines
}

/// Spaces are counted where they would be overlooked, or would push words off the screen.
fn shown(text: &str) -> String {
    static SPACES: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(" {20,}| +$").ok());
    let text = visible(text);
    let counted = |run: &regex::Captures<'_>| format!("\\s{{{}}}", run.get_match().len());
    SPACES.as_ref().map_or_else(|| text.to_string(), |spaces| spaces.replace_all(&text, counted).into_owned())
}

impl fmt::Display for ToolChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let change = match self.change {
            ToolChangeKind::Added => "added",
            ToolChangeKind::Changed => "changed",
            ToolChangeKind::Vanished => "vanished",
            ToolChangeKind::Returned => "returned",
        };
        let warning = if self.hidden_characters { " (holds hidden characters)" } else { "" };
        writeln!(f, "  {change}: {}{warning}", self.tool)?;
        for FieldChange { field, lines } in &self.fields {
            writeln!(f, "    {field}")?;
            for line in lines {
                match line {
                    DiffLine::Same(text) => writeln!(f, "        {text}"),
                    DiffLine::Removed(text) => writeln!(f, "      - {text}"),
                    DiffLine::Added(text) => writeln!(f, "      + {text}"),
                    DiffLine::Gap => writeln!(f, "      …"),
                }?;
            }
        }
        Ok(())
    }
}
