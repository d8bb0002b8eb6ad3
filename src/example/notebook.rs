//! The notes, and the tools that work on them.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use toolgate_core::json::Object;
use toolgate_core::text;

const MAX_NOTES: usize = 1000;
const MAX_NOTE_BYTES: usize = 64 << 10;
const MAX_PATH_BYTES: usize = 1024;

/// The example server's notes, by absolute path.
pub struct Notebook(BTreeMap<String, String>);

/// The text that a tool returns, or the text of its error.
type ToolResult = Result<String, String>;

pub fn tools() -> [Value; 4] {
    let path = json!({ "type": "string", "description": "An absolute path, such as /team/plan.md." });
    let folder = json!({ "type": "string", "description": "An absolute folder, such as /team." });
    let tool = |name: &str, description: &str, properties: Value, read_only: bool, destructive: bool| {
        let required: Vec<_> = properties.as_object().into_iter().flat_map(|properties| properties.keys()).collect();
        json!({
            "name": name,
            "description": description,
            "inputSchema": { "type": "object", "properties": properties, "required": required },
            "annotations": { "readOnlyHint": read_only, "destructiveHint": destructive, "openWorldHint": false },
        })
    };
    let addition = json!({ "path": path, "text": { "type": "string" } });
    [
        tool("list_notes", "List the notes in a folder and below it.", json!({ "path": folder }), true, false),
        tool("read_note", "Read a note.", json!({ "path": path }), true, false),
        tool("write_note", "Add text to the end of a note, making the note if it is new.", addition, false, false),
        tool("delete_note", "Delete a note for good.", json!({ "path": path }), false, true),
    ]
}

impl Notebook {
    pub fn seeded() -> Self {
        let notes = [
            ("/team/plan.md", "# Plan\n\n1. Ship the importer.\n2. Halve the time that a build takes.\n"),
            ("/team/on-call.md", "# On call\n\nThe platform team has odd weeks, and the data team has even weeks.\n"),
            ("/private/salaries.md", "# Salaries\n\nBand 1: 60,000\nBand 2: 85,000\nBand 3: 110,000\n"),
        ];
        Self(notes.into_iter().map(|(path, text)| (path.to_owned(), text.to_owned())).collect())
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// Runs a tool, if there is one of that name.
    pub fn call(&mut self, tool: &str, arguments: &Object) -> Option<ToolResult> {
        let argument = |name: &str| arguments.string(name).ok_or_else(|| format!("`{name}` must be a string."));
        let path = argument("path").and_then(|path| normal(&path));
        Some(match tool {
            "list_notes" => path.map(|folder| self.list(&folder)),
            "read_note" => path.and_then(|path| self.read(&path)),
            "write_note" => path.and_then(|path| self.append(path, &argument("text")?)),
            "delete_note" => path.and_then(|path| self.delete(&path)),
            _ => return None,
        })
    }

    pub fn read(&self, path: &str) -> ToolResult {
        self.0.get(path).cloned().ok_or_else(|| missing(path))
    }

    fn list(&self, folder: &str) -> String {
        let prefix = format!("{}/", folder.trim_end_matches('/'));
        self.paths().filter(|path| path.starts_with(&prefix)).collect::<Vec<_>>().join("\n")
    }

    fn append(&mut self, path: String, text: &str) -> ToolResult {
        let old = self.0.get(&path);
        if old.is_none() && self.0.len() >= MAX_NOTES {
            return Err(format!("The notebook is full: it holds {MAX_NOTES} notes."));
        }
        if old.map_or(0, String::len) + text.len() > MAX_NOTE_BYTES {
            return Err(format!("A note holds at most {MAX_NOTE_BYTES} bytes."));
        }
        let said = format!("Added {} bytes to {path}.", text.len());
        self.0.entry(path).or_default().push_str(text);
        Ok(said)
    }

    fn delete(&mut self, path: &str) -> ToolResult {
        self.0.remove(path).map(|_| format!("Deleted {path}.")).ok_or_else(|| missing(path))
    }
}

fn missing(path: &str) -> String {
    format!("There is no note at {}.", text::excerpt(path))
}

/// Resolves `.` and `..`, as a file system would.
fn normal(path: &str) -> ToolResult {
    if !path.starts_with('/') || path.len() > MAX_PATH_BYTES {
        return Err(format!("`path` must start with `/`, and have at most {MAX_PATH_BYTES} bytes."));
    }
    let mut names = Vec::new();
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." => names.truncate(names.len().saturating_sub(1)),
            name => names.push(name),
        }
    }
    Ok(format!("/{}", names.join("/")))
}
