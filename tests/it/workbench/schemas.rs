use std::path::Path;

use toolgate_core::config::{Config, yaml};
use toolgate_workbench::vector::VectorFile;

use super::*;

fn schemas() -> [(&'static str, Value); 2] {
    // Editors' YAML support reads draft 7 best.
    let generator = || schemars::generate::SchemaSettings::draft07().into_generator();
    [
        ("schemas/config.schema.json", generator().into_root_schema_for::<Config>().to_value()),
        ("schemas/vectors.schema.json", generator().into_root_schema_for::<VectorFile>().to_value()),
    ]
}

#[test]
fn json_schemas_are_current() {
    for (name, schema) in schemas() {
        let (file, text) = (Path::new(env!("CARGO_MANIFEST_DIR")).join(name), format!("{schema:#}\n"));
        if std::env::var_os("UPDATE_SCHEMAS").is_some() {
            std::fs::write(&file, &text).unwrap();
        }
        let is_current = yaml::read_text(&file).is_ok_and(|saved| saved == text);
        assert!(is_current, "{name} is stale. Run: UPDATE_SCHEMAS=1 cargo test --test it json_schemas_are_current");
    }
}

#[test]
fn the_schemas_take_sound_files_and_refuse_typos() {
    let vectors = case(&[&refund("5", "allow, times: 2, after: 1m, agent: { id: intern, groups: [staff] }")]);
    for ((name, schema), (text, key)) in schemas().into_iter().zip([(CONFIG, "groups"), (&vectors, "expect")]) {
        let validator = jsonschema::validator_for(&schema).unwrap();
        let value = |text: &str| yaml::parse::<Value>(text, Path::new(name)).unwrap();
        validator.validate(&value(text)).unwrap();
        assert!(!validator.is_valid(&value(&text.replace(key, "typo"))), "{name}");
    }
}
