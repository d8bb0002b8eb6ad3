//! Names that remember where they were written, so that a wrong one is reported at its line.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_saphyr::Spanned;
use toolgate_core::config::Located;

/// A name in a test vector, with the position where it was written.
pub(crate) type LocatedName = Located<String>;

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
