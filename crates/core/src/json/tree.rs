//! Arguments as a tree. `serde_json::Value` would round numbers and keep the last of two equal keys, so that the
//! gateway and a server could read different calls.

use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::raw::repeated;
use super::{JsonError, Number, Raw};

/// No setting admits deeper nesting, so walking a tree cannot overflow the stack.
const MAX_DEPTH: usize = 256;

/// A JSON value as a tree, which keeps the order of its keys and the digits of its numbers.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Json {
    Null,
    Bool(bool),
    Number(Number),
    String(String),
    Array(Vec<Json>),
    Object(Vec<(String, Json)>),
}

impl Json {
    pub fn parse(raw: &Raw) -> Result<Self, JsonError> {
        let (json, fault) = Self::read(raw);
        fault.map_or(Ok(json), Err)
    }

    /// All that can be read, with both values of a repeated key, and the first fault.
    pub fn read(raw: &Raw) -> (Self, Option<JsonError>) {
        let mut reader = TreeParser { rest: raw.as_str(), fault: None };
        (reader.value(0), reader.fault)
    }

    pub fn get(&self, key: &str) -> Option<&Json> {
        self.members().iter().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Json> {
        let Self::Object(members) = self else { return None };
        members.iter_mut().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    /// The items of an array, and none for anything else.
    pub fn items(&self) -> &[Json] {
        if let Self::Array(items) = self { items } else { &[] }
    }

    /// The members of an object, and none for anything else.
    pub fn members(&self) -> &[(String, Json)] {
        if let Self::Object(members) = self { members } else { &[] }
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    /// Compact text, with keys and numbers as they were written.
    pub fn to_raw(&self) -> Raw {
        Raw::of(self)
    }

    /// One text for each value: compact, with sorted keys and one spelling for each number.
    pub fn canonical(&self) -> String {
        serde_json::to_string(&CanonicalJson(self)).unwrap_or_default()
    }

    /// For libraries that need a `Value`. Numbers beyond 64 bits become the nearest float.
    pub fn to_value(&self) -> Value {
        match self {
            Self::Null => Value::Null,
            Self::Bool(value) => Value::Bool(*value),
            Self::Number(number) => number.scaled(0).map_or_else(
                || number.as_str().parse::<f64>().map_or(Value::Null, |float| float.clamp(f64::MIN, f64::MAX).into()),
                Value::from,
            ),
            Self::String(text) => Value::String(text.clone()),
            Self::Array(items) => items.iter().map(Self::to_value).collect(),
            Self::Object(members) => members.iter().map(|(key, value)| (key.clone(), value.to_value())).collect(),
        }
    }
}

impl From<&Value> for Json {
    fn from(value: &Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(value) => Self::Bool(*value),
            Value::Number(number) => Self::Number(number.into()),
            Value::String(text) => Self::String(text.clone()),
            Value::Array(items) => Self::Array(items.iter().map(Self::from).collect()),
            Value::Object(members) => {
                Self::Object(members.iter().map(|(key, value)| (key.clone(), value.into())).collect())
            }
        }
    }
}

impl Serialize for Json {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_unit(),
            Self::Bool(value) => serializer.serialize_bool(*value),
            Self::Number(number) => serialize_digits(number.as_str(), serializer),
            Self::String(text) => serializer.serialize_str(text),
            Self::Array(items) => serializer.collect_seq(items),
            Self::Object(members) => serializer.collect_map(members.iter().map(|(key, value)| (key, value))),
        }
    }
}

/// Serializes a value with sorted keys and one spelling for each number.
struct CanonicalJson<'a>(&'a Json);

impl Serialize for CanonicalJson<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Json::Number(number) => serialize_digits(&number.canonical(), serializer),
            Json::Array(items) => serializer.collect_seq(items.iter().map(CanonicalJson)),
            Json::Object(members) => {
                let mut sorted: Vec<_> = members.iter().map(|(key, value)| (key, CanonicalJson(value))).collect();
                sorted.sort_unstable_by_key(|(key, _)| *key);
                serializer.collect_map(sorted)
            }
            plain => plain.serialize(serializer),
        }
    }
}

fn serialize_digits<S: serde::Serializer>(digits: &str, serializer: S) -> Result<S::Ok, S::Error> {
    serde_json::from_str::<&RawValue>(digits).map_err(serde::ser::Error::custom)?.serialize(serializer)
}

/// Builds a tree from text that `Raw` has already checked, so it only has to find where each value ends.
struct TreeParser<'a> {
    rest: &'a str,
    fault: Option<JsonError>,
}

impl TreeParser<'_> {
    fn value(&mut self, depth: usize) -> Json {
        if depth > MAX_DEPTH {
            self.fault = Some(JsonError::TooDeep(MAX_DEPTH));
            self.rest = "";
            return Json::Null;
        }
        if self.eat('[') {
            let mut items = Vec::new();
            while self.continues_until(']') {
                items.push(self.value(depth + 1));
            }
            items.shrink_to_fit();
            return Json::Array(items);
        }
        if self.eat('{') {
            let mut members = Vec::new();
            while self.continues_until('}') {
                let key = self.string();
                self.eat(':');
                members.push((key, self.value(depth + 1)));
            }
            if let Some(key) = repeated(members.iter().map(|(key, _)| key.as_str())) {
                self.fault.get_or_insert_with(|| JsonError::DuplicateKey(key.to_owned()));
            }
            members.shrink_to_fit();
            return Json::Object(members);
        }
        if self.rest.starts_with('"') {
            return Json::String(self.string());
        }
        let end = self.rest.find([',', ']', '}']).unwrap_or(self.rest.len());
        let (word, rest) = self.rest.split_at(end);
        self.rest = rest;
        match word.trim_end() {
            "null" => Json::Null,
            "true" => Json::Bool(true),
            "false" => Json::Bool(false),
            digits => Json::Number(Number::from_valid(digits)),
        }
    }

    fn string(&mut self) -> String {
        let plain = self.rest.strip_prefix('"').and_then(|inside| {
            let (text, rest) = inside.split_at_checked(memchr::memchr2(b'"', b'\\', inside.as_bytes())?)?;
            Some((text, rest.strip_prefix('"')?))
        });
        if let Some((text, rest)) = plain {
            self.rest = rest;
            return text.to_owned();
        }
        // As bytes, since half of a surrogate pair is valid JSON and no valid text.
        let mut strings = serde_json::Deserializer::from_str(self.rest).into_iter::<StringBytes>();
        let Some(Ok(StringBytes(bytes))) = strings.next() else {
            self.rest = "";
            self.fault.get_or_insert(JsonError::BrokenText);
            return String::new();
        };
        self.rest = self.rest.get(strings.byte_offset()..).unwrap_or_default();
        String::from_utf8(bytes).unwrap_or_else(|broken| {
            self.fault.get_or_insert(JsonError::BrokenText);
            String::from_utf8_lossy(broken.as_bytes()).into_owned()
        })
    }

    fn continues_until(&mut self, close: char) -> bool {
        self.eat(',');
        !self.eat(close) && !self.rest.is_empty()
    }

    fn eat(&mut self, token: char) -> bool {
        self.rest = self.rest.trim_ascii_start();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }
}

/// A decoded JSON string that may not be valid UTF-8.
pub(crate) struct StringBytes(pub Vec<u8>);

impl<'de> serde::Deserialize<'de> for StringBytes {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_bytes(Self(Vec::new()))
    }
}

impl serde::de::Visitor<'_> for StringBytes {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Self, E> {
        Ok(Self(bytes.to_owned()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Json, JsonError> {
        Json::parse(&Raw::parse(text.to_owned().into(), 64)?)
    }

    #[test]
    fn a_tree_is_written_back_with_its_digits() {
        let json =
            parse(" { \"b\" : [ 1.10 , true , null , { } , [ ] ] ,\n\"a\" : \"\\u00e9,]\" , \"n\":9007199254740993 } ")
                .unwrap();
        assert_eq!(json.to_raw().as_str(), r#"{"b":[1.10,true,null,{},[]],"a":"é,]","n":9007199254740993}"#);
        assert_eq!(json.canonical(), r#"{"a":"é,]","b":[1.1,true,null,{},[]],"n":9007199254740993}"#);
    }

    #[test]
    fn what_parsers_disagree_on_is_refused() {
        assert!(matches!(parse(r#"[{"x":{"a":1,"a":2}}]"#), Err(JsonError::DuplicateKey(_))));
        assert!(parse(r#"{"a":"\ud800"}"#).is_err());
    }
}
