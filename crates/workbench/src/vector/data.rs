//! Any JSON value in a vector. The YAML reader hands numbers over as floats, so their digits are taken from the text.

use std::ops::Range;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::Spanned;
use toolgate_core::json::{Json, Raw};

/// A JSON value in a test vector, whose numbers keep the digits that were written.
#[derive(Debug, Clone)]
pub struct Data {
    pub json: Json,
    /// Where each number stands in the text, in order.
    numbers: Vec<Range<usize>>,
}

impl Data {
    /// Reads one value from YAML or JSON.
    pub fn parse(text: &str, source: &str) -> Result<Self, toolgate_core::config::FileError> {
        let mut data: Self = toolgate_core::config::yaml::parse(text, source.as_ref())?;
        data.restore_digits(text);
        Ok(data)
    }

    pub(super) fn restore_digits(&mut self, text: &str) {
        let mut spellings = std::mem::take(&mut self.numbers).into_iter().map(|place| text.get(place));
        restore(&mut self.json, &mut spellings);
    }
}

fn restore<'a>(json: &mut Json, spellings: &mut impl Iterator<Item = Option<&'a str>>) {
    match json {
        Json::Array(items) => items.iter_mut().for_each(|item| restore(item, spellings)),
        Json::Object(members) => members.iter_mut().for_each(|(_, value)| restore(value, spellings)),
        Json::Number(number) => {
            let written = spellings.next().flatten().filter(|written| *written != number.as_str());
            if let Some(exact @ Json::Number(_)) = written.and_then(as_json) {
                *json = exact;
            }
        }
        _ => {}
    }
}

/// YAML also allows `+1.5`, `01.5`, `.5` and `5.`.
fn as_json(number: &str) -> Option<Json> {
    let sign = if number.starts_with('-') { "-" } else { "" };
    let unsigned = number.trim_start_matches(['+', '-']).trim_start_matches('0');
    let (mantissa, exponent) = unsigned.split_at(unsigned.find(['e', 'E']).unwrap_or(unsigned.len()));
    let zero = if mantissa.is_empty() || mantissa.starts_with('.') { "0" } else { "" };
    let text = format!("{sign}{zero}{}{exponent}", mantissa.trim_end_matches('.'));
    Json::parse(&Raw::parse(text.into(), 1).ok()?).ok()
}

impl From<Json> for Data {
    fn from(json: Json) -> Self {
        Self { json, numbers: Vec::new() }
    }
}

impl PartialEq for Data {
    fn eq(&self, other: &Self) -> bool {
        self.json == other.json
    }
}

impl serde::Serialize for Data {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.json.serialize(serializer)
    }
}

impl schemars::JsonSchema for Data {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Data".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({ "description": "Any JSON value. Numbers keep every digit." })
    }
}

impl<'de> Deserialize<'de> for Data {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Spanned { value: UnlocatedData(mut data), defined, .. } = Spanned::deserialize(deserializer)?;
        if matches!(data.json, Json::Number(_)) {
            let [start, length] = [defined.span().byte_offset(), defined.span().byte_len()]
                .map(|bytes| bytes.and_then(|bytes| usize::try_from(bytes).ok()).unwrap_or(0));
            data.numbers.push(start..start + length);
        }
        Ok(data)
    }
}

/// A value whose own position in the text is not known yet.
struct UnlocatedData(Data);

impl<'de> Deserialize<'de> for UnlocatedData {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(DataVisitor).map(Self)
    }
}

/// The serde visitor that reads any JSON value.
struct DataVisitor;

fn scalar<E>(value: impl Into<Value>) -> Result<Data, E> {
    Ok(Json::from(&value.into()).into())
}

impl<'de> Visitor<'de> for DataVisitor {
    type Value = Data;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    fn visit_unit<E>(self) -> Result<Data, E> {
        scalar(())
    }

    fn visit_bool<E>(self, value: bool) -> Result<Data, E> {
        scalar(value)
    }

    fn visit_i64<E>(self, value: i64) -> Result<Data, E> {
        scalar(value)
    }

    fn visit_u64<E>(self, value: u64) -> Result<Data, E> {
        scalar(value)
    }

    fn visit_i128<E>(self, value: i128) -> Result<Data, E> {
        Ok(Json::read(&Raw::of(&value)).0.into())
    }

    fn visit_u128<E>(self, value: u128) -> Result<Data, E> {
        Ok(Json::read(&Raw::of(&value)).0.into())
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<Data, E> {
        if value.is_finite() { scalar(value) } else { Err(E::custom("JSON has no such number")) }
    }

    fn visit_str<E>(self, value: &str) -> Result<Data, E> {
        scalar(value)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Data, A::Error> {
        let (mut items, mut numbers) = (Vec::new(), Vec::new());
        while let Some(item) = list.next_element::<Data>()? {
            items.push(item.json);
            numbers.extend(item.numbers);
        }
        Ok(Data { json: Json::Array(items), numbers })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Data, A::Error> {
        let (mut members, mut numbers) = (Vec::new(), Vec::new());
        while let Some((key, value)) = map.next_entry::<String, Data>()? {
            members.push((key, value.json));
            numbers.extend(value.numbers);
        }
        Ok(Data { json: Json::Object(members), numbers })
    }
}
