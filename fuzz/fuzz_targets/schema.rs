//! Every way to write a type in JSON Schema gives policies that type.
#![no_main]

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use serde_json::{Map, Value, json};
use toolgate_core::catalog::{InputField, InputType, Record};
use toolgate_core::json::Json;
use toolgate_fuzz::text_of;

const NAMES: &[&str] = &["a", "b", "type", "$ref", "properties", "/", "~", "~1", "%", "%25", " ", "#", "é"];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut writer = Writer { input: Unstructured::new(input), definitions: Map::new() };
    let Ok((record, mut schema)) = writer.record(3) else { return };
    schema["$defs"] = writer.definitions.into();
    assert_eq!(Record::of_input(&Json::from(&schema)), record, "{schema}");
});

struct Writer<'a> {
    input: Unstructured<'a>,
    definitions: Map<String, Value>,
}

impl Writer<'_> {
    fn record(&mut self, depth: usize) -> Result<(Record, Value)> {
        let (mut record, mut properties) = (Record::default(), Map::new());
        for _ in 0..self.input.int_in_range(1..=3)? {
            let name = text_of(&mut self.input, NAMES, 3)?;
            let (value, schema) = self.value(depth)?;
            let nullable = self.input.arbitrary()?;
            let schema = if nullable { self.or_null(schema)? } else { schema };
            properties.insert(name.clone(), self.respelled(schema)?);
            record
                .fields
                .insert(name, InputField { value, required: self.input.arbitrary()?, nullable, default: None });
        }
        let required: Vec<_> = record.fields.iter().filter(|(_, field)| field.required).map(|(name, _)| name).collect();
        let mut schema = match self.input.int_in_range(0..=2)? {
            0 => json!({"properties": properties, "required": required}),
            1 => json!({"allOf": [{"required": required}, {"properties": properties}]}),
            _ => {
                let parts = properties.into_iter().map(|(name, schema)| json!({"properties": {name: schema}}));
                json!({"allOf": parts.collect::<Vec<_>>(), "required": required})
            }
        };
        schema["type"] = "object".into();
        if let Some(open) = self.input.arbitrary::<Option<bool>>()? {
            schema[*self.input.choose(&["additionalProperties", "unevaluatedProperties"])?] = open.into();
            record.open = open;
        }
        Ok((record, schema))
    }

    fn value(&mut self, depth: usize) -> Result<(InputType, Value)> {
        let (value, name, samples) = match self.input.int_in_range(0..=if depth == 0 { 4 } else { 6 })? {
            0 => (InputType::Bool, json!("boolean"), json!([true])),
            1 => (InputType::Long, json!("integer"), json!([1, 2.0])),
            2 => (InputType::Decimal, json!("number"), json!([1, 2.5])),
            3 => (InputType::String, json!("string"), json!(["a", ""])),
            4 => (InputType::Json, json!(["string", "boolean"]), json!(["a", true])),
            5 => {
                let (item, schema) = self.value(depth - 1)?;
                return Ok((InputType::Set(item.into()), json!({"type": "array", "items": self.respelled(schema)?})));
            }
            _ => return self.record(depth - 1).map(|(record, schema)| (InputType::Record(record), schema)),
        };
        let constants: Vec<_> = samples.as_array().into_iter().flatten().map(|one| json!({"const": one})).collect();
        let spellings = [json!({"type": name}), json!({"enum": samples}), json!({"oneOf": constants})];
        Ok((value, self.input.choose(&spellings)?.clone()))
    }

    fn or_null(&mut self, mut schema: Value) -> Result<Value> {
        Ok(match self.input.int_in_range(0..=3)? {
            0 => json!({"anyOf": [self.respelled(schema)?, {"type": "null"}]}),
            1 => json!({"oneOf": [{"const": null}, self.respelled(schema)?]}),
            2 if schema["type"].is_string() => {
                schema["type"] = json!([schema["type"], "null"]);
                schema
            }
            _ => json!({"allOf": [schema], "nullable": true}),
        })
    }

    /// A schema that accepts the same values.
    fn respelled(&mut self, schema: Value) -> Result<Value> {
        Ok(match self.input.int_in_range(0..=5)? {
            1 => json!({"allOf": [schema, {"description": "Anything"}, true]}),
            2 => json!({"anyOf": [schema]}),
            3 => json!({"anyOf": [schema, schema]}),
            4 => {
                let name = format!("{}_{}", text_of(&mut self.input, NAMES, 3)?, self.definitions.len());
                let step = name.replace('~', "~0").replace('/', "~1");
                let step = percent_encoding::utf8_percent_encode(&step, percent_encoding::NON_ALPHANUMERIC);
                self.definitions.insert(name, schema);
                json!({"$ref": format!("#/$defs/{step}")})
            }
            _ => schema,
        })
    }
}
