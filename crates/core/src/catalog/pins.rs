//! The reviewed definitions of tools, as `tools.lock.json` holds them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::config::FileError;
use crate::json::{Json, Raw};
use crate::text::visible_json;

const FORMAT: u32 = 1;
/// The keywords whose value is a schema or a list of them.
const SUBSCHEMAS: [&str; 8] =
    ["items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "then", "else"];

/// The reviewed tool definitions of all servers.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Pins {
    pub servers: BTreeMap<String, ServerPins>,
}

/// The reviewed tool definitions of one server.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ServerPins {
    #[serde(with = "by_name")]
    pub tools: BTreeMap<String, ToolDefinition>,
    /// Pinned tools that the server has stopped offering. They stay, so that policies which name them still load.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub vanished: BTreeSet<String>,
}

/// The layout of `tools.lock.json`.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct LockFile<Servers> {
    version: u32,
    servers: Servers,
}

impl Pins {
    pub fn parse(text: &str, file: &Path) -> Result<Self, FileError> {
        #[derive(Deserialize)]
        struct LockFileHeader {
            version: u32,
        }
        let unreadable = |error| FileError::from_json(file, &error);
        let LockFileHeader { version } = serde_json::from_str(text).map_err(unreadable)?;
        if version > FORMAT {
            let message = format!("it has format {version}, and this toolgate reads up to {FORMAT}: upgrade toolgate");
            return Err(FileError::new(file, message));
        }
        let LockFile { servers, .. } = serde_json::from_str(text).map_err(unreadable)?;
        Ok(Self { servers })
    }

    /// The lock file's text. Hidden characters are escaped, so that a reviewer sees them.
    pub fn render(&self) -> String {
        let text =
            serde_json::to_string_pretty(&LockFile { version: FORMAT, servers: &self.servers }).unwrap_or_default();
        format!("{}\n", visible_json(&text))
    }
}

impl ServerPins {
    /// Pins what a server lists.
    pub fn of(listed: &[Raw]) -> Self {
        let definitions = listed.iter().filter_map(|raw| ToolDefinition::parse(raw).ok());
        let tools = definitions.map(|definition| (definition.name.clone(), definition)).collect();
        Self { tools, vanished: BTreeSet::new() }
    }

    /// These pins brought up to date. An unchanged tool keeps its pin, so a computed default makes no diff.
    #[must_use]
    pub fn refreshed(&self, listed: &[Raw]) -> Self {
        let mut fresh = Self::of(listed);
        for (name, pinned) in &self.tools {
            match fresh.tools.get(name) {
                Some(live) if !pinned.differences(live).is_empty() => continue,
                Some(_) => {}
                None => fresh.vanished.extend([name.clone()]),
            }
            fresh.tools.insert(name.clone(), pinned.clone());
        }
        fresh
    }
}

/// One item of a server's `tools/list`.
#[derive(Debug, Clone, PartialEq)]
pub struct ToolDefinition {
    name: String,
    raw: Raw,
}

impl ToolDefinition {
    pub fn parse(raw: &Raw) -> Result<Self, String> {
        let json = Json::parse(raw).map_err(|error| error.to_string())?;
        match json.get("name").and_then(Json::as_str) {
            // `Action::"SERVER/*"` is the group of all tools.
            None | Some("" | "*") => Err("a tool needs a `name` other than `*`".to_owned()),
            Some(name) => Ok(Self { name: name.to_owned(), raw: json.to_raw() }),
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn raw(&self) -> &Raw {
        &self.raw
    }

    pub fn json(&self) -> Json {
        Json::read(&self.raw).0
    }

    /// The top-level members that differ, such as `description`.
    pub fn differences(&self, other: &Self) -> Vec<String> {
        if self.raw == other.raw {
            return Vec::new();
        }
        let (ours, theirs) = (self.reviewed(), other.reviewed());
        let keys: BTreeSet<_> = ours.members().iter().chain(theirs.members()).map(|(key, _)| key).collect();
        let differs = |key: &&String| ours.get(key).map(Json::canonical) != theirs.get(key).map(Json::canonical);
        keys.into_iter().filter(differs).cloned().collect()
    }

    /// What a pin covers. Some servers compute their defaults at start, and `execution` depends on the revision.
    pub fn reviewed(&self) -> Json {
        let mut json = self.json();
        if let Json::Object(members) = &mut json {
            members.retain(|(key, value)| key != "execution" && *value != Json::Null);
            members.iter_mut().filter(|(key, _)| key.ends_with("Schema")).for_each(|(_, schema)| drop_defaults(schema));
        }
        json
    }
}

/// Removes the keyword `default`, and not a property or a constant of that name.
fn drop_defaults(schema: &mut Json) {
    match schema {
        Json::Array(schemas) => schemas.iter_mut().for_each(drop_defaults),
        Json::Object(keywords) => {
            keywords.retain(|(keyword, _)| keyword != "default");
            for (keyword, value) in keywords {
                match (keyword.as_str(), value) {
                    ("properties" | "patternProperties" | "$defs" | "definitions", Json::Object(named)) => {
                        named.iter_mut().for_each(|(_, schema)| drop_defaults(schema));
                    }
                    (keyword, inner) if SUBSCHEMAS.contains(&keyword) => drop_defaults(inner),
                    _ => {}
                }
            }
        }
        _ => {}
    }
}

/// A list in the file, and a map by name in memory.
mod by_name {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    use super::{BTreeMap, Raw, ToolDefinition};

    type Tools = BTreeMap<String, ToolDefinition>;

    pub(crate) fn serialize<S: Serializer>(tools: &Tools, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(tools.values().map(ToolDefinition::json))
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Tools, D::Error> {
        let mut tools = BTreeMap::new();
        for raw in Vec::<Raw>::deserialize(deserializer)? {
            let definition = ToolDefinition::parse(&raw).map_err(Error::custom)?;
            if let Some(twin) = tools.insert(definition.name.clone(), definition) {
                return Err(Error::custom(format!("the tool `{}` is pinned twice", twin.name)));
            }
        }
        Ok(tools)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn raw(text: &str) -> Raw {
        Raw::parse(text.to_owned().into(), 64).unwrap()
    }

    fn differences(pinned: &str, live: &str) -> Vec<String> {
        let definition = |rest: &str| ToolDefinition::parse(&raw(&format!(r#"{{"name":"t",{rest}}}"#))).unwrap();
        definition(pinned).differences(&definition(live))
    }

    #[test]
    fn order_and_defaults_are_no_change() {
        let pinned = r#""inputSchema":{"properties":{"zone":{"type":"string","default":"UTC"}}}"#;
        assert!(
            differences(pinned, r#""inputSchema":{"properties":{"zone":{"default":"CET","type":"string"}}}"#)
                .is_empty()
        );
    }

    #[test]
    fn an_argument_named_default_is_pinned_like_any_other() {
        let pinned = r#""description":"a","inputSchema":{"properties":{}}"#;
        let live = r#""description":"b","inputSchema":{"properties":{"default":{"type":"string"}}}"#;
        assert_eq!(differences(pinned, live), ["description", "inputSchema"]);
    }

    #[test]
    fn the_lock_file_shows_hidden_characters_and_reads_back_whole() {
        let tool = raw("{\"name\":\"t\",\"description\":\"a\u{202e}\u{e0041}\",\"max\":9007199254740993.10}");
        let pins = Pins { servers: [("s".to_owned(), ServerPins::of(&[tool]))].into() };
        let text = pins.render();
        assert!(text.contains(r"a\u202e\udb40\udc41") && text.contains("9007199254740993.10"), "{text}");
        assert_eq!(Pins::parse(&text, Path::new("lock")).unwrap(), pins);
    }

    #[test]
    fn a_newer_format_is_refused() {
        let error = Pins::parse(r#"{"version":2,"other":1}"#, Path::new("lock")).unwrap_err();
        assert!(error.message.contains("upgrade toolgate"));
    }

    #[test]
    fn a_vanished_tool_stays_pinned() {
        let pins = ServerPins::of(&[raw(r#"{"name":"old"}"#)]).refreshed(&[raw(r#"{"name":"new"}"#)]);
        assert_eq!(pins.tools.keys().collect::<Vec<_>>(), ["new", "old"]);
        assert_eq!(pins.vanished, ["old".to_owned()].into());
    }
}
