use std::path::Path;

use toolgate_core::config::yaml;
use toolgate_workbench::editor_schemas;

use super::*;

#[test]
fn json_schemas_are_current() {
    for (name, text) in editor_schemas::files() {
        let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("schemas").join(name);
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
    for ((name, schema), (text, key)) in
        editor_schemas::files().into_iter().zip([(CONFIG, "groups"), (&vectors, "expect")])
    {
        let validator = jsonschema::validator_for(&serde_json::from_str(&schema).unwrap()).unwrap();
        let value = |text: &str| yaml::parse::<Value>(text, Path::new(name)).unwrap();
        validator.validate(&value(text)).unwrap();
        assert!(!validator.is_valid(&value(&text.replace(key, "typo"))), "{name}");
    }
}
