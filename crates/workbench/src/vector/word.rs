//! Names that remember where they were written, so that a wrong one is reported at its line.

use std::borrow::Cow;
use std::path::Path;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_saphyr::{Location, Spanned};
use toolgate_core::config::FileError;

/// A name in a test vector, with the position where it was written.
#[derive(Debug, Clone, Default)]
pub struct LocatedName {
    text: String,
    place: Option<Location>,
}

impl LocatedName {
    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn line(&self) -> Option<u64> {
        self.place.map(|place| place.line())
    }

    pub fn fault(&self, file: &Path, message: impl ToString) -> FileError {
        let fault = FileError::new(file, message);
        let Some(place) = self.place else { return fault };
        let length = place.span().len().try_into().ok();
        FileError { length, ..fault.at(place.line() as usize, place.column() as usize) }
    }
}

impl<T: Into<String>> From<T> for LocatedName {
    fn from(text: T) -> Self {
        Self { text: text.into(), place: None }
    }
}

impl PartialEq for LocatedName {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Serialize for LocatedName {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}

impl<'de> Deserialize<'de> for LocatedName {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Spanned { value, referenced, .. } = Spanned::deserialize(deserializer)?;
        Ok(Self { text: value, place: Some(referenced) })
    }
}

impl JsonSchema for LocatedName {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Word".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        String::json_schema(generator)
    }
}

/// An agent or a user in a case: a name, or `{ id, groups }` with groups besides those in the config.
#[derive(Debug, Clone, PartialEq)]
pub struct CaseParty {
    pub id: LocatedName,
    pub groups: Option<Vec<String>>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Member {
    id: LocatedName,
    /// Groups besides those in the config.
    groups: Option<Vec<String>>,
}

impl<T: Into<String>> From<T> for CaseParty {
    fn from(id: T) -> Self {
        Self { id: id.into().into(), groups: None }
    }
}

impl Serialize for CaseParty {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.groups {
            None => self.id.serialize(serializer),
            groups => Member { id: self.id.clone(), groups: groups.clone() }.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for CaseParty {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Spanned { value: NameOrMap(Member { mut id, groups }), referenced, .. } =
            Spanned::deserialize(deserializer)?;
        id.place.get_or_insert(referenced);
        Ok(Self { id, groups })
    }
}

/// Deserializes a party from either a name or a map.
struct NameOrMap(Member);

impl<'de> Deserialize<'de> for NameOrMap {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        /// The serde visitor that reads a party from a name or a map.
        struct PartyVisitor;

        impl<'de> Visitor<'de> for PartyVisitor {
            type Value = Member;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("a name (in quotes, if it looks like a number), or `{ id, groups }`")
            }

            fn visit_str<E>(self, id: &str) -> Result<Member, E> {
                Ok(Member { id: id.into(), groups: None })
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Member, A::Error> {
                Member::deserialize(MapAccessDeserializer::new(map))
            }
        }

        deserializer.deserialize_any(PartyVisitor).map(Self)
    }
}

impl JsonSchema for CaseParty {
    fn schema_name() -> Cow<'static, str> {
        "Who".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({ "anyOf": [{ "type": "string" }, generator.subschema_for::<Member>()] })
    }
}
