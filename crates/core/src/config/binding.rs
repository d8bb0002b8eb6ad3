//! How an argument becomes a Cedar resource.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::value::{MapAccessDeserializer, MapDeserializer};
use serde_json_path::JsonPath;

use super::value::{from_text, ordered_by_text};
use crate::sql::{SqlDialect, SqlObjectKind, normal_sql_id};

/// An argument's name, or a JSONPath that starts with `$.` or `$[`.
#[derive(Clone)]
pub struct Selector {
    text: String,
    path: Option<JsonPath>,
}

impl Selector {
    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn json_path(&self) -> Option<&JsonPath> {
        self.path.as_ref()
    }

    /// The top-level argument that it reads, unless it starts with a wildcard, a filter or a descent.
    pub fn argument(&self) -> Option<&str> {
        if self.path.is_none() {
            return Some(&self.text);
        }
        if let Some(dotted) = self.text.strip_prefix("$.") {
            return dotted.split(['.', '[']).next().filter(|name| !matches!(*name, "" | "*"));
        }
        let bracketed = self.text.strip_prefix("$[")?.split(']').next()?;
        let name = bracketed.strip_prefix(['\'', '"'])?.strip_suffix(['\'', '"'])?;
        (!name.contains(['\'', '"', '\\'])).then_some(name)
    }
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let path = (text.starts_with("$.") || text.starts_with("$[")).then(|| JsonPath::parse(text)).transpose();
        Ok(Self { text: text.to_owned(), path: path.map_err(|error| format!("`{text}` is not a JSONPath: {error}"))? })
    }
}

from_text!(Selector, { "type": "string" });
ordered_by_text!(Selector);

/// An entity type's name, or the long form.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, remote = "Self")]
#[schemars(transform = allow_short_form)]
pub struct Binding {
    /// `Path`, `Host`, or an entity type of your own. `email`, `find` and `sql` need none.
    #[serde(rename = "type", default = "EntityType::unset")]
    pub entity_type: EntityType,
    /// Whether the value is a mail address. It then gives an `Email`, which is in the `Host` of its domain.
    #[serde(default)]
    pub email: bool,
    /// What to look for in the value, which is then any text. `links` gives a `Host` for each URL and bare domain.
    pub find: Option<TextSearch>,
    /// The dialect of the value, which is then a query. It gives each `Schema`, `Table`, `Column` and `Function` that it touches.
    pub sql: Option<SqlDialect>,
    /// With `sql`: where a table is whose name has no schema. The default is `public` for PostgreSQL and `main` for SQLite.
    #[serde(default)]
    pub schema: Option<String>,
    /// Whether a call without the argument is judged on the server, rather than refused.
    #[serde(default)]
    pub optional: bool,
    /// Whether a folder stands for all that is in it.
    #[serde(default = "yes")]
    pub recursive: bool,
    /// Cuts the argument at this text, and takes each part as a value.
    #[serde(default)]
    pub split: Option<String>,
    /// A regular expression that the whole value must match. Its first group, if any, becomes the value.
    pub pattern: Option<Pattern>,
    /// Builds the id from `{value}`, `{ARGUMENT}` and the pattern's named groups.
    #[serde(default)]
    pub template: Option<String>,
    /// The entity that this one is in.
    pub parent: Option<Parent>,
    /// For a `Path`: the argument that holds the folder which a relative value starts from.
    #[serde(default)]
    pub relative_to: Option<String>,
    /// For a type of your own: whether the server tells ids apart that differ only in case.
    #[serde(default)]
    pub case_sensitive: bool,
    /// What the value is, in place of the `format` in the tool's schema.
    pub format: Option<ValueFormat>,
    /// Whether the config does not name the argument, which has the format of one that it binds.
    #[serde(skip)]
    pub is_implied: bool,
}

/// What a binding can look for in a text.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TextSearch {
    Links,
}

/// The formats of JSON Schema that say what a call touches.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ValueFormat {
    Email,
    Uri,
    /// A URI, or one that is relative to another.
    UriReference,
    /// A host's name or address.
    Hostname,
    Path,
}

impl ValueFormat {
    /// From the value of a schema's `format`.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name.to_ascii_lowercase().as_str() {
            "email" | "idn-email" | "name-email" => Self::Email,
            "uri" | "iri" | "url" => Self::Uri,
            "uri-reference" | "iri-reference" => Self::UriReference,
            "hostname" | "idn-hostname" | "ipv4" | "ipv6" | "ip" | "ipvanyaddress" => Self::Hostname,
            "path" | "file-path" | "directory-path" => Self::Path,
            _ => return None,
        })
    }
}

/// An entity made from the same value as its child.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Parent {
    #[serde(rename = "type")]
    pub entity_type: EntityType,
    /// A regular expression that must be found in the child's id. Its first group, if any, becomes the value.
    pub pattern: Option<Pattern>,
    /// Builds the id, as in a binding.
    #[serde(default)]
    pub template: Option<String>,
}

fn yes() -> bool {
    true
}

fn allow_short_form(schema: &mut schemars::Schema) {
    schema.insert("type".to_owned(), serde_json::json!(["string", "object"]));
}

impl Binding {
    /// Whether it makes the same resources of a value as another binding does.
    pub fn reads_like(&self, other: &Self) -> bool {
        *self
            == Self { optional: self.optional, recursive: self.recursive, is_implied: self.is_implied, ..other.clone() }
    }

    /// Whether it only adds to what a call is judged on, and never takes the server's place.
    pub fn is_additional(&self) -> bool {
        self.is_implied || self.find.is_some()
    }

    /// Whether it takes a whole value as it is. Only such a value can be replaced by the form that was judged.
    pub fn is_whole(&self) -> bool {
        let is_read_otherwise = self.email || self.find.is_some() || self.sql.is_some();
        self.split.is_none() && self.pattern.is_none() && self.template.is_none() && !is_read_otherwise
    }

    /// The dialect and the default schema of a SQL binding.
    pub fn database(&self) -> Option<(SqlDialect, &str)> {
        self.sql.zip(self.schema.as_deref())
    }

    /// The types that its resources may have, each with the type of its parent.
    pub fn entity_types(&self) -> Vec<(&str, Option<&str>)> {
        match self.sql {
            Some(_) => SqlObjectKind::ALL.map(|it| (it.type_name(), it.parent().map(SqlObjectKind::type_name))).into(),
            None => vec![(self.entity_type.as_str(), self.parent.as_ref().map(|it| it.entity_type.as_str()))],
        }
    }

    /// This binding of `selector`, for another argument of the same format.
    #[must_use]
    pub(crate) fn implied(&self, selector: &Selector) -> Self {
        let mut binding = Self { optional: true, is_implied: true, ..self.clone() };
        let own = format!("{{{}}}", selector.as_str());
        for template in binding.template.iter_mut().chain(binding.parent.iter_mut().flat_map(|it| &mut it.template)) {
            *template = template.replace(&own, "{value}");
        }
        binding
    }

    fn completed_for_sql(mut self, dialect: SqlDialect) -> Result<Self, &'static str> {
        let is_typed = self.entity_type != EntityType::unset() || self.email || self.find.is_some();
        let is_cut = self.split.is_some() || self.parent.is_some() || self.format.is_some();
        if is_typed || is_cut || self.optional || self.case_sensitive {
            return Err("`sql` goes only with `schema`, `pattern` and `template`");
        }
        let schema = self.schema.as_deref().or(dialect.default_schema());
        let schema =
            schema.ok_or("`sql: mysql` needs `schema`: the database that the server's connection starts in")?;
        let normal = normal_sql_id(dialect, SqlObjectKind::Schema, schema).ok().filter(|it| !it.contains(','));
        self.schema = Some(normal.ok_or("`schema` must be one name, without quotes")?);
        self.entity_type = EntityType(SqlObjectKind::Table.type_name().to_owned());
        self.check().map(|()| self)
    }

    /// Fills in what `email`, `find` and `sql` imply.
    fn completed(mut self) -> Result<Self, &'static str> {
        match self.sql {
            Some(dialect) => return self.completed_for_sql(dialect),
            None if self.schema.is_some() => return Err("`schema` goes with `sql`"),
            None => {}
        }
        let type_name = match (self.email, self.find) {
            (true, Some(_)) => return Err("`email` and `find` do not go together"),
            (true, None) => "Email",
            (false, Some(TextSearch::Links)) => "Host",
            (false, None) if self.entity_type == EntityType::unset() => {
                return Err("a binding needs `type`, `email: true`, `find: links` or `sql`");
            }
            (false, None) => return self.check().map(|()| self),
        };
        let reads_value_otherwise = self.pattern.is_some()
            || self.template.is_some()
            || self.parent.is_some()
            || self.format.is_some()
            || (self.split.is_some() && !self.email);
        if reads_value_otherwise || !["", type_name].contains(&self.entity_type.as_str()) {
            return Err("`email` and `find` say how the value is read, so they take no other type, pattern or parent");
        }
        self.entity_type = EntityType(type_name.to_owned());
        self.check()?;
        if self.email {
            self.format = Some(ValueFormat::Email);
            let (entity_type, pattern) = (EntityType("Host".to_owned()), "@(.+)$".parse().ok());
            self.parent = Some(Parent { entity_type, pattern, template: None });
        } else {
            self.optional = true;
        }
        Ok(self)
    }

    fn check(&self) -> Result<(), &'static str> {
        let is_path = self.entity_type.as_str() == "Path";
        let is_built_in = |entity_type: &EntityType| matches!(entity_type.as_str(), "Path" | "Host");
        if !is_path && (self.relative_to.is_some() || !self.recursive) {
            return Err("`relative_to` and `recursive` go with the type `Path`");
        }
        if self.case_sensitive && is_built_in(&self.entity_type) {
            return Err("`case_sensitive` goes with types of your own");
        }
        match &self.parent {
            Some(parent) if is_built_in(&self.entity_type) || is_built_in(&parent.entity_type) => {
                Err("`parent` goes with types of your own: a `Path` and a `Host` have their parents already")
            }
            Some(Parent { pattern: None, template: None, .. }) => Err("`parent` needs a `pattern` or a `template`"),
            _ => Ok(()),
        }
    }
}

impl<'de> Deserialize<'de> for Binding {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        /// Deserializes a binding from its short or its long form.
        struct BindingVisitor;

        impl<'de> serde::de::Visitor<'de> for BindingVisitor {
            type Value = Binding;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("an entity type such as `Path`, or a map with `type`")
            }

            fn visit_str<E: serde::de::Error>(self, name: &str) -> Result<Binding, E> {
                self.visit_map(MapDeserializer::new(std::iter::once(("type", name))))
            }

            fn visit_map<A: serde::de::MapAccess<'de>>(self, map: A) -> Result<Binding, A::Error> {
                Binding::deserialize(MapAccessDeserializer::new(map))?.completed().map_err(serde::de::Error::custom)
            }
        }

        deserializer.deserialize_any(BindingVisitor)
    }
}

/// The name of a Cedar entity type that a resource may have.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct EntityType(String);

impl EntityType {
    /// Stands for a `type` that was left out, until the binding is completed.
    fn unset() -> Self {
        Self(String::new())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for EntityType {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        const TAKEN: [&str; 12] = [
            "Action", "Agent", "User", "Group", "Server", "Claims", "Bool", "Boolean", "Long", "String", "Set",
            "Record",
        ];
        let is_name = name.starts_with(|c: char| c.is_ascii_uppercase())
            && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
        if !is_name {
            return Err(format!(
                "`{name}` is not an entity type: write a capitalised name such as `Path`, `Host` or `Repo`"
            ));
        }
        if TAKEN.contains(&name) {
            return Err(format!("the type `{name}` has a meaning already, so an argument cannot be bound to it"));
        }
        Ok(Self(name.to_owned()))
    }
}

from_text!(EntityType, { "type": "string", "pattern": "^[A-Z][A-Za-z0-9_]*$" });

/// A regular expression, which runs in linear time.
#[derive(Clone)]
pub struct Pattern {
    pub anywhere: regex::Regex,
    pub whole: regex::Regex,
}

impl Pattern {
    pub fn as_str(&self) -> &str {
        self.anywhere.as_str()
    }
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let compile = |text: &str| regex::Regex::new(text).map_err(|error| error.to_string());
        Ok(Self { anywhere: compile(text)?, whole: compile(&format!("^(?:{text})$"))? })
    }
}

from_text!(Pattern, { "type": "string" });
ordered_by_text!(Pattern);
