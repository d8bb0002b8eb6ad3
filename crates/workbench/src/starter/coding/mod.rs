//! The built-in coding policy: the rules of `toolgate run` when there is no config, and the project of `init --coding`.

use std::path::{Path, PathBuf};

use anyhow::Context;
use toolgate_core::config::Config;
use toolgate_core::policy::{Rulebook, SCHEMA_FILE, SourceFile, Sources};

use crate::editor_schemas;
use crate::format::format_generated;
use crate::starter::port;

const CONFIG: &str = include_str!("toolgate.yaml");
const POLICY: &str = include_str!("policy.cedar");
const POLICY_NAME: &str = "coding.cedar";

/// The config and the policy, which are in no file. Writes are off, and no state folder is set.
pub fn built_in() -> anyhow::Result<(Config, Sources)> {
    let config = Config::parse(CONFIG, Path::new("/toolgate.yaml")).context("the built-in config does not load")?;
    let path = Path::new("(built in)").join(POLICY_NAME);
    let policy = SourceFile { path, name: POLICY_NAME.to_owned(), text: POLICY.to_owned() };
    Ok((Config { file: None, ..config }, Sources { policies: vec![policy], ..Sources::default() }))
}

/// The text of one of its rules.
pub(crate) fn rule_text(id: &str) -> Option<&'static str> {
    let rest = POLICY.get(POLICY.find(&format!("@id(\"{id}\")"))?..)?;
    rest.get(..=rest.find(";\n")?)
}

/// The same as files. They say that they are not the ones to edit.
pub fn rule_files(config_file: &Path) -> [(PathBuf, String); 2] {
    let advice = "`toolgate run` writes this file anew. For rules of your own, run `toolgate init --coding` in ~/.config/toolgate.";
    [
        (config_file.to_owned(), format!("# {advice}\n{CONFIG}")),
        (config_file.with_file_name("policies").join(POLICY_NAME), format!("{POLICY}\n// {advice}\n")),
    ]
}

/// The same as the files of a project, with its vectors, invariants and schema. Each comes with its text.
pub fn project_files(config_file: &Path) -> anyhow::Result<Vec<(PathBuf, String)>> {
    let (config, sources) = built_in()?;
    let folder = config_file.with_file_name("");
    let mut files = vec![
        (config_file.to_owned(), format!("listen: 127.0.0.1:{}\n{CONFIG}", port::choose())),
        (folder.join("policies").join(POLICY_NAME), format_generated(POLICY)?),
        (folder.join("invariants").join(POLICY_NAME), format_generated(include_str!("invariants.cedar"))?),
        (folder.join("test-vectors/coding.yaml"), include_str!("vectors.yaml").to_owned()),
        (folder.join("schemas").join(SCHEMA_FILE), Rulebook::schema_text_of(&config, &sources)?),
    ];
    editor_schemas::add_to_project(&mut files, config_file);
    Ok(files)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_s_text_is_that_one_whole_rule() {
        let text = rule_text("env-files-and-keys").unwrap();
        assert!(text.starts_with("@id(\"env-files-and-keys\")") && text.ends_with("};"), "{text}");
        assert_eq!(text.matches("@id").count(), 1);
    }
}
