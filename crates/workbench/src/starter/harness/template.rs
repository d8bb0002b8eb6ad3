//! Strings in a harness's config, and each harness's syntax for variables in them.

use std::path::Path;

use super::Harness;

/// A string from a harness's config, split into text, variables and secrets.
/// It may hold a secret, so it has no `Debug`.
#[derive(Clone, Default)]
pub struct SettingTemplate(pub(super) Vec<TemplatePart>);

/// One part of a template.
#[derive(Clone)]
pub(super) enum TemplatePart {
    Text(String),
    Variable(String),
    /// Text that is written as a variable, and is known only for as long as `init` runs.
    Secret {
        variable: String,
        value: String,
    },
}

/// One harness's syntax for variables, with the folders that its built-in variables stand for.
pub(super) struct Dialect<'a> {
    pub harness: Harness,
    pub workspace: &'a Path,
    pub plugin_root: &'a Path,
}

impl SettingTemplate {
    pub fn literal(text: impl Into<String>) -> Self {
        Self(vec![TemplatePart::Text(text.into())])
    }

    pub(super) fn variable(name: &str) -> Result<Self, String> {
        if is_name(name) { Ok(Self(vec![TemplatePart::Variable(name.to_owned())])) } else { Err(BAD_NAME.to_owned()) }
    }

    pub(super) fn append(&mut self, other: Self) {
        for piece in other.0 {
            match (self.0.last_mut(), piece) {
                (Some(TemplatePart::Text(last)), TemplatePart::Text(text)) => last.push_str(&text),
                (_, TemplatePart::Text(text)) if text.is_empty() => {}
                (_, piece) => self.0.push(piece),
            }
        }
    }

    /// As the new config has it.
    pub fn written(&self) -> String {
        self.render(false)
    }

    /// The same with its secrets in place, to reach the server from this process.
    pub(crate) fn revealed(&self) -> String {
        self.render(true)
    }

    fn render(&self, reveal: bool) -> String {
        let piece = |piece: &TemplatePart| match piece {
            TemplatePart::Text(text) => text.replace("${", "$${"),
            TemplatePart::Secret { value, .. } if reveal => value.replace("${", "$${"),
            TemplatePart::Variable(name) | TemplatePart::Secret { variable: name, .. } => format!("${{{name}}}"),
        };
        self.0.iter().map(piece).collect()
    }

    /// The text, if it needs no variable but `HOME`.
    pub fn plain(&self) -> Option<String> {
        let piece = |piece: &TemplatePart| match piece {
            TemplatePart::Text(text) => Some(text.clone()),
            TemplatePart::Variable(name) if name == "HOME" => std::env::var(name).ok(),
            _ => None,
        };
        self.0.iter().map(piece).collect()
    }
}

const BAD_NAME: &str = "it names a variable with more than letters, digits and `_`";

fn is_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// `api-key` as `API_KEY`.
pub(super) fn as_variable_name(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let name = words.collect::<Vec<_>>().join("_").to_ascii_uppercase();
    if name.starts_with(|c: char| c.is_ascii_alphabetic()) { name } else { format!("MCP_{name}") }
}

impl Dialect<'_> {
    /// `is_left` names the variables that the harness would leave for the server itself to expand.
    pub(crate) fn read(&self, text: &str, is_left: &dyn Fn(&str) -> bool) -> Result<SettingTemplate, String> {
        if matches!(self.harness, Harness::ClaudeDesktop | Harness::Codex) {
            return Ok(SettingTemplate::literal(text));
        }
        let mut parts = text.split('$');
        let mut phrase = SettingTemplate::default();
        phrase.append(SettingTemplate::literal(parts.next().unwrap_or_default()));
        for part in parts {
            let reference = match part.strip_prefix('{') {
                Some(braced) => braced.split_once('}'),
                None if self.harness == Harness::Gemini && !part.starts_with(|c: char| c.is_ascii_digit()) => Some(
                    part.split_at(part.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(part.len())),
                ),
                None => None,
            };
            let reference = reference.filter(|(inner, _)| !is_left(inner));
            if let Some((inner, rest)) = reference
                && let Some(expanded) = self.expand(inner)?
            {
                phrase.append(expanded);
                phrase.append(SettingTemplate::literal(rest));
            } else {
                phrase.append(SettingTemplate::literal(format!("${part}")));
            }
        }
        Ok(phrase)
    }

    /// What stands for `${inner}`, unless that is mere text.
    fn expand(&self, inner: &str) -> Result<Option<SettingTemplate>, String> {
        let path = |path: &std::ffi::OsStr| SettingTemplate::literal(path.to_string_lossy());
        Ok(Some(match (inner, inner.split_once(':')) {
            ("workspaceFolder" | "workspaceRoot" | "workspacePath" | "cwd" | "CLAUDE_PROJECT_DIR" | "PWD", _) => {
                path(self.workspace.as_os_str())
            }
            ("CLAUDE_PLUGIN_ROOT" | "extensionPath", _) => path(self.plugin_root.as_os_str()),
            _ if inner.starts_with("user_config.") => {
                SettingTemplate::variable(&as_variable_name(inner.trim_start_matches("user_config.")))?
            }
            ("workspaceFolderBasename", _) => path(self.workspace.file_name().unwrap_or_default()),
            ("pathSeparator" | "/", _) => SettingTemplate::literal("/"),
            ("userHome", _) => SettingTemplate::variable("HOME")?,
            (_, Some(("env", name))) => SettingTemplate::variable(name)?,
            (_, Some(("input", id))) => SettingTemplate::variable(&as_variable_name(id))?,
            (_, Some((kind @ ("command" | "config" | "workspaceFolder"), _))) => {
                return Err(format!("it uses `${{{kind}:…}}`, which only the editor can fill in"));
            }
            // toolgate has no defaults, so the choice is made once.
            (_, Some((name, default))) if is_name(name) && default.starts_with('-') => match name {
                "CLAUDE_PROJECT_DIR" | "PWD" => path(self.workspace.as_os_str()),
                "CLAUDE_PLUGIN_ROOT" => path(self.plugin_root.as_os_str()),
                _ if std::env::var_os(name).is_some() => SettingTemplate::variable(name)?,
                _ => SettingTemplate::literal(default.get(1..).unwrap_or_default()),
            },
            (name, _) if is_name(name) => SettingTemplate::variable(name)?,
            _ => return Ok(None),
        }))
    }
}
