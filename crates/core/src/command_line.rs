//! From an agent's arguments to a command line on which none of them is an option.

use std::borrow::Cow;

use crate::config::command::{CommandTool, Parameter, WordTemplate};
use crate::json::Json;

/// Linux takes no longer word, and by default not much more than this in all.
const MAX_WORD_BYTES: usize = (128 << 10) - 1;
const MAX_LINE_BYTES: usize = 1 << 20;
/// A word's NUL, and the pointer to it.
const WORD_OVERHEAD: usize = 9;

/// The arguments and standard input for one run of a command tool's program.
#[derive(Debug, PartialEq, Eq)]
pub struct CommandLine {
    pub args: Vec<String>,
    pub stdin: String,
}

impl CommandTool {
    /// `arguments` must fit the tool's schema. The error is for the agent.
    pub fn line(&self, arguments: &Json) -> Result<CommandLine, String> {
        // Policies have judged the call with its defaults.
        let defaults = self.parameters.iter().filter_map(|(name, each)| Some((name, each.schema.get("default")?)));
        let defaults = Json::Object(defaults.map(|(name, default)| (name.clone(), default.into())).collect());
        let given = |name: &str| arguments.get(name).filter(|value| **value != Json::Null).or(defaults.get(name));
        let is_on = |value: &Json| *value != Json::Bool(false) && *value != Json::Array(Vec::new());

        let (mut args, mut bytes) = (Vec::new(), 0);
        for (argument, may_be_options) in self.placed_args() {
            let words = argument.words();
            let is_complete = words.iter().flat_map(WordTemplate::parameters).all(|name| given(name).is_some());
            if !is_complete || argument.condition().is_some_and(|name| !given(name).is_some_and(is_on)) {
                continue;
            }
            let list = self.lists_in(words).pop_first();
            for item in list.and_then(given).map_or(std::slice::from_ref(&Json::Null), Json::items) {
                let value_of = |name: &str| if list == Some(name) { text_of(item) } else { text_of(given(name)?) };
                for word in words {
                    let filled = self.fill(word, may_be_options, value_of)?;
                    bytes += filled.len() + WORD_OVERHEAD;
                    if filled.len() > MAX_WORD_BYTES || bytes > MAX_LINE_BYTES {
                        return Err("they are too long for a command line (128 kB a word, 1 MB in all)".to_owned());
                    }
                    args.push(filled);
                }
            }
        }
        let stdin = self.stdin.as_ref().and_then(|word| word.filled(|name| text_of(given(name)?)));
        Ok(CommandLine { args, stdin: stdin.unwrap_or_default() })
    }

    fn fill<'a>(
        &self,
        word: &WordTemplate,
        may_be_options: bool,
        value_of: impl Fn(&str) -> Option<Cow<'a, str>>,
    ) -> Result<String, String> {
        let filled = word.filled(&value_of).ok_or("a value is no text, number or boolean")?;
        let untrusted = |name: &&str| !self.parameters.get(*name).is_some_and(Parameter::is_trusted);
        let refusal = |name: &str, start: char, taken_for: &str| {
            Err(format!("`{name}` cannot start with `{start}`, which the program may take for {taken_for}"))
        };
        for name in word.parameters() {
            let value = value_of(name).unwrap_or_default();
            if value.contains('\0') {
                return Err(format!("`{name}` holds a NUL character, which no command line can"));
            }
            // Such files are read in before `--` is looked for, and after `field=` too.
            if value.starts_with('@') && !word.is_option() && untrusted(&name) {
                return refusal(name, '@', "a file to read");
            }
        }
        // An empty value lets what follows it start the word.
        if let Some(name) = word.opener().and_then(|_| word.parameters().find(untrusted)) {
            match filled.chars().next() {
                Some(start @ ('-' | '+')) if may_be_options => return refusal(name, start, "an option"),
                Some('@') => return refusal(name, '@', "a file to read"),
                _ => {}
            }
        }
        // `-{count}` must not come to `--5`.
        let is_signed = |name: &&str| value_of(name).is_some_and(|value| value.starts_with('-'));
        match word.in_option_name().filter(|_| may_be_options).filter(untrusted).find(is_signed) {
            Some(name) => refusal(name, '-', "an option"),
            None => Ok(filled),
        }
    }
}

/// A number has one spelling, since a program may read `1e3` as 1.
fn text_of(value: &Json) -> Option<Cow<'_, str>> {
    match value {
        Json::String(text) => Some(text.into()),
        Json::Number(number) => Some(number.canonical().into()),
        Json::Bool(value) => Some(value.to_string().into()),
        Json::Null | Json::Array(_) | Json::Object(_) => None,
    }
}
