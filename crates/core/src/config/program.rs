//! What a harness's shell programs do with their arguments, where toolgate does not know it.

use std::collections::BTreeMap;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::value::from_text;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DeclaredProgram {
    /// What its operands are.
    pub operands: OperandUse,
    /// How many operands come first that are only text, such as a pattern or a profile's name.
    #[serde(default)]
    pub skip: usize,
    /// What each option takes, by its name with the dashes.
    #[serde(default)]
    pub options: BTreeMap<OptionName, OptionUse>,
    /// Whether the program itself changes nothing. By default, running it counts as a write.
    #[serde(default)]
    pub read_only: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OperandUse {
    /// Another program with its arguments, which is judged too.
    Command,
    /// Words that name no file.
    Text,
    /// Folders whose names it lists.
    List,
    /// Files that it reads.
    Read,
    /// Files that it reads and writes.
    Write,
    /// Files that it deletes.
    Delete,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OptionUse {
    /// It takes no value.
    Switch,
    /// A value that names no file.
    Text,
    /// A file that the program reads.
    Read,
    /// A file that the program writes.
    Write,
}

/// The name of a program's option: `-x` or `--name`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct OptionName(String);

impl OptionName {
    pub(crate) fn without_dashes(&self) -> &str {
        self.0.trim_start_matches('-')
    }
}

impl FromStr for OptionName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim_start_matches('-');
        let dashes = if name.len() == 1 { 1 } else { 2 };
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        if !name.is_empty() && is_plain && text.len() == name.len() + dashes {
            Ok(Self(text.to_owned()))
        } else {
            Err(format!("write the option `{text}` as one letter after `-`, or as a name after `--`"))
        }
    }
}

from_text!(OptionName, { "type": "string", "pattern": "^(-[A-Za-z0-9_.]|--[A-Za-z0-9_.][A-Za-z0-9_.-]+)$" });

/// Checks the entries of `programs`.
pub(super) fn check(programs: &BTreeMap<String, DeclaredProgram>) -> Result<(), String> {
    for (name, program) in programs {
        let words: Vec<_> = name.split(' ').collect();
        if words.len() > 2 || words.contains(&"") {
            return Err(format!("the program `{name}` must be a name, or a name and one subcommand"));
        }
        let writes = matches!(program.operands, OperandUse::Write | OperandUse::Delete);
        if program.read_only && writes {
            return Err(format!("the program `{name}` changes its operands, so it cannot be `read_only`"));
        }
    }
    Ok(())
}
