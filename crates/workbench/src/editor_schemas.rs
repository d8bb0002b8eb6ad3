//! The JSON Schemas that give editors completion for the config and for test vectors.

use std::path::{Path, PathBuf};

use schemars::generate::SchemaSettings;
use toolgate_core::config::Config;

use crate::vector::VectorFile;

pub(crate) const CONFIG_SCHEMA_FILE: &str = "config.schema.json";
pub(crate) const VECTORS_SCHEMA_FILE: &str = "vectors.schema.json";

/// Each schema's name in the schemas folder, with its text.
pub fn files() -> [(&'static str, String); 2] {
    // Editors' YAML support reads draft 7 best.
    let generator = || SchemaSettings::draft07().into_generator();
    [
        (CONFIG_SCHEMA_FILE, generator().into_root_schema_for::<Config>()),
        (VECTORS_SCHEMA_FILE, generator().into_root_schema_for::<VectorFile>()),
    ]
    .map(|(name, schema)| (name, format!("{:#}\n", schema.to_value())))
}

/// Adds the schemas to a new project's files, and names one in the first line of each YAML file.
pub(crate) fn add_to_project(project: &mut Vec<(PathBuf, String)>, config_file: &Path) {
    for (file, text) in project.iter_mut() {
        let schema = if file.as_path() == config_file {
            format!("./schemas/{CONFIG_SCHEMA_FILE}")
        } else if file.extension().is_some_and(|extension| extension == "yaml") {
            format!("../schemas/{VECTORS_SCHEMA_FILE}")
        } else {
            continue;
        };
        text.insert_str(0, &format!("# yaml-language-server: $schema={schema}\n"));
    }
    let folder = config_file.with_file_name("schemas");
    project.extend(files().map(|(name, text)| (folder.join(name), text)));
}
