//! Guesses for a tool that no profile knows. A guess never makes a tool look safer than its hints do, and an argument
//! is bound only if the binding can read every form of value that its description offers.

use serde_json::{Map, Value, json};
use toolgate_core::catalog::{InputField, InputType, Record, ToolDefinition, is_other_end};
use toolgate_core::text::words_of;

use super::Settings;
use super::database::sql_binding;
use crate::run_text::RunText;

const WRITING_VERBS: [&str; 14] = [
    "create", "update", "write", "delete", "remove", "drop", "insert", "send", "upload", "edit", "move", "rename",
    "save", "set",
];

/// A `path` after one of these words names no file.
const OTHER_PATHS: [&str; 11] =
    ["json", "x", "url", "api", "key", "field", "route", "endpoint", "request", "object", "remote"];

/// Beside one of these arguments, any path is one in a hosted repository.
const REPOSITORY_ARGUMENTS: &str = "owner org organization project_id projectId repository_id repositoryId repo_slug";
/// Beside one of these, a plain `path` is one in that store.
const STORE_ARGUMENTS: &str = "bucket bucket_name container container_id pod drive_id driveId site_id siteId vault";

/// Phrases by which a description says where a file is.
const LOCAL: &str = "local,locally,on disk,filesystem,file system,working directory";
const REMOTE: &str = "remote,bucket,s3,vault,dropbox,google drive,onedrive,sharepoint,cloud,container,pod,\
    in the repository,within the repository,url path,api path,endpoint";
/// Phrases by which it says that a value may be something other than one path, address or key.
const OTHER_FORMS: &str = "comma separated,json array,json string,base64,or id,id or,regex,substring";
const NOT_ONLY_A_PATH: &str = "or url,url or,or a url,glob pattern";
const NOT_ONLY_A_HOST: &str = "url pattern,glob,wildcard,partial,filter by,or path,path or,or file path,or local,\
    or relative,relative url,data uri,data url";

/// The searchable text of what a schema says about an argument or a tool.
struct Description {
    text: String,
    /// Each between spaces.
    words: String,
}

impl Description {
    fn of(schema: &Value) -> Self {
        let parts = ["description", "default", "examples"].into_iter().filter_map(|key| schema.get(key));
        let parts =
            parts.filter(|part| !part.is_null()).map(|part| part.as_str().map_or(part.to_string(), str::to_owned));
        let text = parts.collect::<Vec<_>>().join(" ").to_lowercase();
        Self { words: format!(" {} ", words_of(&text).join(" ")), text }
    }

    /// `phrases` has commas between them.
    fn says(&self, phrases: &str) -> bool {
        phrases.split(',').any(|phrase| self.words.contains(&format!(" {phrase} ")))
    }

    fn offers_no_host(&self) -> bool {
        self.says(NOT_ONLY_A_HOST)
            || self.text.starts_with('/')
            || ["data:", "file:", "about:", "urn:"].iter().any(|scheme| self.text.contains(scheme))
    }

    /// Whether a path that is forwarded in its absolute form, or must be given so, still suits the server.
    fn suits_a_path_binding(&self, runs_here: bool) -> bool {
        !self.says("relative") || (runs_here && self.says("absolute,working directory,current directory,cwd"))
    }
}

pub(crate) fn binds_a_path(settings: &Settings) -> bool {
    let bindings = settings.get("resources").and_then(Value::as_object).into_iter().flat_map(Map::values);
    bindings.map(|binding| binding.get("type").unwrap_or(binding)).any(|entity_type| entity_type == "Path")
}

pub(crate) fn settings(definition: &ToolDefinition, connection: &str, runs_here: bool) -> Settings {
    let json = definition.json();
    let tool = json.to_value();
    let input = json.get("inputSchema").map(Record::of_input).unwrap_or_default();
    // A template needs its parts in every call.
    let is_always_given = |name: &&str| input.fields.get(*name).is_some_and(InputField::is_always_present);
    let owner = ["owner", "org", "organization"].into_iter().find(is_always_given);
    let database = ["database", "db", "database_name"].into_iter().find(|name| input.fields.contains_key(*name));
    let mut resources = Map::new();
    let mut outputs = Vec::new();
    let mut local_files = Vec::new();
    let mut has_unbound_query = false;
    for (name, field) in &input.fields {
        let is_text =
            matches!(&field.value, InputType::String) || field.value == InputType::Set(Box::new(InputType::String));
        let schema = tool.pointer("/inputSchema/properties").and_then(|all| all.get(name)).unwrap_or(&Value::Null);
        if !is_text || name.starts_with('$') || schema.get("enum").is_some() {
            continue;
        }
        if RunText::of_argument(&tool, name) == Some(RunText::Sql) {
            // Another argument may choose where the query's tables are.
            let is_placed = database.is_none() && !input.fields.contains_key("schema");
            let binding = sql_binding(Some(definition), connection, None).filter(|_| is_placed && field.required);
            has_unbound_query |= binding.is_none();
            resources.extend(binding.map(|binding| (name.clone(), binding)));
            continue;
        }
        let words = words_of(name);
        let words: Vec<_> = words.iter().map(String::as_str).collect();
        let description = Description::of(schema);
        let may_be_path = description.suits_a_path_binding(runs_here);
        let is_local = may_be_path && is_local_file(&words, &description, &tool, runs_here);
        local_files.extend(is_local.then_some(name));
        let mut binding = match (format_of(schema), words.as_slice()) {
            (Some("uri" | "url" | "iri" | "email" | "idn-email" | "hostname"), _)
            | (_, [.., "url" | "urls"] | ["host" | "hostname"]) => {
                if description.says(OTHER_FORMS) || description.offers_no_host() {
                    continue;
                }
                json!({ "type": "Host" })
            }
            (Some("path" | "file-path" | "directory-path"), _) if may_be_path => json!({ "type": "Path" }),
            (_, ["repo" | "repository"] | ["repo" | "repository", "name"]) => match owner {
                Some(owner) => json!({
                    "type": "Repo",
                    "template": format!("{{{owner}}}/{{value}}"),
                    "parent": { "type": "Owner", "pattern": "^([^/]+)/" },
                }),
                None => json!({ "type": "Repo" }),
            },
            (_, [.., "issue" | "ticket", "key" | "keys"]) if !description.says(OTHER_FORMS) => {
                json!({ "type": "Issue", "parent": { "type": "Project", "pattern": "^(.+)-[0-9]+$" } })
            }
            (_, ["project", "key"]) => json!({ "type": "Project" }),
            (_, [kind @ ("table" | "collection")] | [kind @ ("table" | "collection"), "name"]) => {
                json!({ "type": if *kind == "table" { "Table" } else { "Collection" } })
            }
            _ if Some(name.as_str()) == database => json!({ "type": "Database" }),
            (_, words) if is_local && names_a_file(words) => json!({ "type": "Path" }),
            _ => continue,
        };
        let is_optional = !field.required || field.nullable;
        if binding.get("type") == Some(&json!("Path")) && names_an_output(&words) {
            outputs.push((name.clone(), is_optional));
        }
        let may_be_empty = field.value != InputType::String && schema.get("minItems").is_none_or(|least| least == 0);
        let is_optional = is_optional || may_be_empty;
        if let Some(members) = binding.as_object_mut() {
            members.extend(is_optional.then(|| ("optional".to_owned(), json!(true))));
        }
        let short_form =
            binding.as_object().filter(|members| members.len() == 1).and_then(|members| members.get("type"));
        resources.insert(name.clone(), short_form.unwrap_or(&binding).clone());
    }

    let mut settings = Settings::new();
    if tool.pointer("/annotations/readOnlyHint") == Some(&json!(true)) {
        let is_named_a_write =
            words_of(definition.name()).first().is_some_and(|verb| WRITING_VERBS.contains(&verb.as_str()));
        if is_named_a_write || outputs.iter().any(|(_, is_optional)| !is_optional) {
            settings.insert("effect".to_owned(), json!("write"));
        } else if !outputs.is_empty() {
            settings.insert("write_if".to_owned(), outputs.into_iter().map(|(name, _)| name).collect());
        }
    }
    // A hint cannot say what a query does.
    if has_unbound_query {
        settings.insert("effect".to_owned(), json!("irreversible"));
    }
    // The `destination` of an upload would otherwise be judged like the local file beside it.
    let paths = || resources.iter().filter(|(_, binding)| binding.get("type").unwrap_or(binding) == "Path");
    let free = input.fields.keys().filter(|name| !resources.contains_key(*name) && !local_files.contains(name));
    let unbound: Vec<_> = free.filter(|name| paths().any(|(bound, _)| is_other_end(bound, name))).collect();
    if !unbound.is_empty() {
        settings.insert("unbound".to_owned(), json!(unbound));
    }
    if !resources.is_empty() {
        settings.insert("resources".to_owned(), resources.into());
    }
    settings
}

fn format_of(schema: &Value) -> Option<&str> {
    ["/format", "/items/format", "/anyOf/0/format"].into_iter().find_map(|place| schema.pointer(place)?.as_str())
}

/// Whether an argument that names a file names one of the machine that the gateway runs on. A `filename` is as often
/// the title of an upload, and a `path` one in a repository or a bucket.
fn is_local_file(words: &[&str], description: &Description, tool: &Value, runs_here: bool) -> bool {
    let arguments = tool.pointer("/inputSchema/properties").unwrap_or(&Value::Null);
    let is_beside = |names: &str| names.split(' ').any(|name| arguments.get(name).is_some());
    let is_named = |phrases: &str| phrases.split(',').any(|phrase| words.contains(&phrase));
    if description.says(OTHER_FORMS) || description.says(NOT_ONLY_A_PATH) || is_named(REMOTE) || is_named("relative") {
        return false;
    }
    if !runs_here {
        return description.says("absolute") && !description.says(REMOTE);
    }
    if description.says(LOCAL) || is_named(LOCAL) {
        return !description.says("remote");
    }
    let is_in_a_store = words.len() == 1 && (is_beside(STORE_ARGUMENTS) || Description::of(tool).says(REMOTE));
    if description.says(REMOTE) || is_beside(REPOSITORY_ARGUMENTS) || is_in_a_store {
        return false;
    }
    match words {
        _ if description.says("absolute") || names_an_output(words) => true,
        // Such as "The path for the user", in AWS IAM.
        ["path" | "paths"] => !description.says("for the,prefix") || description.says("file,files,directory,folder"),
        [.., "file" | "files" | "filename" | "name" | "folder"] => description.says("path,paths"),
        _ => true,
    }
}

fn names_an_output(words: &[&str]) -> bool {
    words.iter().any(|word| ["output", "out", "save", "dest", "destination", "export"].contains(word))
}

fn names_a_file(words: &[&str]) -> bool {
    match words {
        [.., kind, "path" | "paths"] => !OTHER_PATHS.contains(kind),
        [.., "file", "name"] => true,
        [.., "sort" | "order", "dir"] => false,
        [.., last] => ["path", "paths", "file", "files", "filename", "filepath", "dir", "directory", "folder", "cwd"]
            .contains(last),
        [] => false,
    }
}
