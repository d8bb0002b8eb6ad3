//! Values that remember where they were written, so that a wrong one is reported at its line.

use std::borrow::Cow;
use std::path::Path;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_saphyr::{Location, Spanned};

use super::FileError;

/// A value from a YAML file, with its position there. The position plays no part in comparisons.
#[derive(Debug, Clone, Default)]
pub struct Located<T> {
    pub value: T,
    pub place: Option<Location>,
}

impl<T> Located<T> {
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

impl Located<String> {
    pub fn as_str(&self) -> &str {
        &self.value
    }
}

impl<T: Into<String>> From<T> for Located<String> {
    fn from(text: T) -> Self {
        Self { value: text.into(), place: None }
    }
}

impl<T: PartialEq> PartialEq for Located<T> {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

impl<T: Serialize> Serialize for Located<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.value.serialize(serializer)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Located<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Spanned { value, referenced, .. } = Spanned::deserialize(deserializer)?;
        Ok(Self { value, place: Some(referenced) })
    }
}

impl<T: JsonSchema> JsonSchema for Located<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("Located{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<T>()
    }
}
