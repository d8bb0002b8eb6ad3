//! OpenAPI 3 and Swagger 2.0 documents. Only the chosen operations are read, each at a bounded cost.

mod body;
mod parameters;
mod schema;

use std::collections::{BTreeSet, HashMap, HashSet};

use http::Method;
use serde_json::Value;

use crate::http_tool::names;
use crate::http_tool::operation::{self, Operation};
use crate::http_tool::template::{PathTemplate, decoded};
use crate::text::{did_you_mean, excerpt, matches_stars, prefix};

const MAX_CHOSEN: usize = 2000;
const MAX_HOPS: usize = 16;
const MAX_DESCRIPTION_BYTES: usize = 4096;
const METHODS: [&str; 9] = ["get", "put", "post", "delete", "options", "head", "patch", "trace", "query"];

/// An OpenAPI 3 or Swagger 2.0 document, with an index of its operations.
pub(crate) struct OpenApiDocument {
    root: Value,
    dialect: Dialect,
    entries: Vec<OperationEntry>,
    /// Positions in `entries`, by id and by `METHOD /path`.
    index: HashMap<String, Vec<usize>>,
    /// The paths whose operations cannot be seen, each with the reason.
    unread: Vec<(String, String)>,
}

/// The version of OpenAPI that a document is written in.
#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    Swagger,
    OpenApi30,
    /// From 3.1, where schemas are plain JSON Schema.
    Later,
}

/// An operation that a document lists, before it is read.
struct OperationEntry {
    method: &'static str,
    path: String,
    /// Its id, or else `METHOD /path`.
    label: String,
}

/// A tool's name with its operation, or why there is none.
type ChosenOperation = Result<(String, Operation), String>;

impl OpenApiDocument {
    pub(crate) fn new(root: Value) -> Result<Self, String> {
        // In YAML, an unquoted `2.0` is a number.
        let version = |key| root.get(key).map(|version| version.to_string().replace('"', ""));
        let dialect = match (version("openapi"), version("swagger")) {
            (Some(version), _) if version == "3" || version.starts_with("3.0") => Dialect::OpenApi30,
            (Some(version), _) if version.starts_with("3.") => Dialect::Later,
            (None, Some(version)) if version.starts_with('2') => Dialect::Swagger,
            _ => return Err("it says neither `openapi: 3.x` nor `swagger: \"2.0\"`".to_owned()),
        };
        let mut document = Self { root, dialect, entries: Vec::new(), index: HashMap::new(), unread: Vec::new() };
        let paths = document.root.get("paths").and_then(Value::as_object).ok_or("it has no `paths`")?;
        let (mut entries, mut index, mut unread) = (Vec::new(), HashMap::<_, Vec<_>>::new(), Vec::new());
        for (path, item) in paths.iter().filter(|(path, _)| !path.starts_with("x-")) {
            let Ok(item) = document.resolved(item).map_err(|reason| unread.push((path.clone(), reason))) else {
                continue;
            };
            for (method, operation) in METHODS.into_iter().filter_map(|method| Some((method, item.get(method)?))) {
                let line = format!("{} {path}", method.to_ascii_uppercase());
                let id = text_at(operation, "operationId").filter(|id| *id != line).map(str::to_owned);
                id.iter().chain([&line]).for_each(|key| index.entry(key.clone()).or_default().push(entries.len()));
                entries.push(OperationEntry { method, path: path.clone(), label: id.unwrap_or(line) });
            }
        }
        (document.entries, document.index, document.unread) = (entries, index, unread);
        Ok(document)
    }

    /// The method and the path of each operation.
    pub(crate) fn paths(&self) -> Vec<(Method, PathTemplate)> {
        let parsed = |entry: &OperationEntry| {
            let (method, mut template) =
                (operation::method(entry.method).ok()?, PathTemplate::parse(&entry.path).ok()?);
            let item = self.resolved(self.root.get("paths")?.get(&entry.path)?).ok()?;
            let operation = item.get(entry.method)?;
            let listed = list_at(item, "parameters").iter().chain(list_at(operation, "parameters"));
            let described = listed.take(parameters::MAX_PARAMETERS).filter_map(|one| self.resolved(one).ok());
            let marked = described.filter(|one| parameters::is_multi_segment(one));
            let spanning: HashSet<_> = marked.filter_map(|one| text_at(one, "name")).collect();
            template.set_spanning(|name| spanning.contains(name));
            Some((method, template, text_at(operation, "summary")))
        };
        let all: Vec<_> = self.entries.iter().filter_map(parsed).collect();
        // GitHub lists one operation as both `/compare/{basehead}` and `/compare/{base}...{head}`. If the second
        // counted as another, every call of the first would be refused.
        let summarised =
            all.iter().filter_map(|(method, template, summary)| Some((method, template.shape(), (*summary)?)));
        let summarised: HashSet<_> = summarised.collect();
        let distinct = all.iter().filter(|(method, template, summary)| {
            let plain = template.shape_with_whole_parameters();
            plain == template.shape() || summary.is_none_or(|summary| !summarised.contains(&(method, plain, summary)))
        });
        distinct.map(|(method, template, _)| (method.clone(), template.clone())).collect()
    }

    pub(crate) fn find(&self, wanted: &str) -> Result<usize, String> {
        match self.index.get(wanted).map(Vec::as_slice) {
            Some([position]) => Ok(*position),
            Some(_) => Err("several operations have this id; choose one as `METHOD /path`".to_owned()),
            None => {
                let hint = did_you_mean(wanted, self.index.keys().map(String::as_str));
                Err(format!("the document does not have it{hint}"))
            }
        }
    }

    /// The operations that are wanted, under their labels. One that is `renamed` is served only under its new name,
    /// since that is where the operator has fixed its parameters.
    pub(crate) fn choose<'a>(
        &'a self,
        wanted: &[String],
        renamed: &HashSet<usize>,
    ) -> Result<impl Iterator<Item = (String, ChosenOperation)> + use<'a>, String> {
        let (mut positions, mut chosen) = (BTreeSet::new(), Vec::new());
        for wanted in wanted {
            let found =
                if wanted.contains('*') { self.matching(wanted) } else { self.find(wanted).map(|one| vec![one]) };
            match found {
                Ok(found) => positions.extend(found),
                Err(reason) => chosen.push((wanted.clone(), Err(reason))),
            }
        }
        // What was asked for may be among these.
        if !chosen.is_empty() || wanted.iter().any(|wanted| wanted.contains('*')) {
            chosen.extend(self.unread.iter().map(|(path, reason)| (format!("* {path}"), Err(reason.clone()))));
        }
        positions.retain(|position| !renamed.contains(position));
        if positions.len() > MAX_CHOSEN {
            return Err(format!("`operations` matches more than {MAX_CHOSEN} operations; choose fewer"));
        }
        // Chosen or not, so that a name does not pass to another operation when `operations` changes.
        let suggested: HashSet<_> = self.entries.iter().map(|entry| names::of_operation(&entry.label)).collect();
        // Each is read only when it is asked for, so that the caller can stop.
        Ok(chosen.into_iter().chain(positions.into_iter().filter_map(move |position| {
            let OperationEntry { label, .. } = self.entries.get(position)?;
            let name = names::for_tool(&names::of_operation(label), |name| suggested.contains(name));
            Some((label.clone(), self.operation(position).map(|operation| (name, operation))))
        })))
    }

    fn matching(&self, pattern: &str) -> Result<Vec<usize>, String> {
        // The document's author chooses the ids, so one that looks like `GET /…` must not pass for a path.
        let fits = |entry: &OperationEntry| match pattern.contains(" /") {
            true => matches_stars(pattern, &format!("{} {}", entry.method.to_ascii_uppercase(), entry.path)),
            false => matches_stars(pattern, &entry.label),
        };
        let found: Vec<_> = (0..).zip(&self.entries).filter(|(_, entry)| fits(entry)).map(|(at, _)| at).collect();
        if found.is_empty() { Err("nothing in the document matches it".to_owned()) } else { Ok(found) }
    }

    pub(crate) fn operation(&self, position: usize) -> Result<Operation, String> {
        let lost = "the document does not have it";
        let entry = self.entries.get(position).ok_or(lost)?;
        let item = self.resolved(self.root.get("paths").and_then(|paths| paths.get(&entry.path)).ok_or(lost)?)?;
        let described = item.get(entry.method).ok_or(lost)?;
        let (method, path) = (operation::method(entry.method)?, PathTemplate::parse(&entry.path)?);
        let mut reader = parameters::OperationReader::new(self);
        reader.read(item, described)?;
        let (parameters, body, definitions) = reader.finish()?;
        let mut texts: Vec<_> = ["summary", "description"].iter().filter_map(|key| text_at(described, key)).collect();
        texts.dedup();
        let description = (!texts.is_empty()).then(|| shortened(&texts.join("\n\n")));
        Ok(Operation { method, path: Some(path), description, parameters, body, definitions })
    }

    /// The object itself, or the one that its `$ref` leads to.
    fn resolved<'a>(&'a self, mut object: &'a Value) -> Result<&'a Value, String> {
        for _ in 0..MAX_HOPS {
            let Some(reference) = text_at(object, "$ref") else { return Ok(object) };
            object = self.target(reference)?;
        }
        Err("its `$ref`s go round in a circle".to_owned())
    }

    fn target(&self, reference: &str) -> Result<&Value, String> {
        let fault = |cause| format!("the `$ref` to `{}` {cause}", excerpt(reference));
        let pointer = reference.strip_prefix('#').ok_or_else(|| fault("leaves the file; bundle the document"))?;
        self.root.pointer(&decoded(pointer)).ok_or_else(|| fault("leads nowhere"))
    }
}

fn text_at<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object.get(key)?.as_str().map(str::trim).filter(|text| !text.is_empty())
}

fn list_at<'a>(object: &'a Value, key: &str) -> &'a [Value] {
    object.get(key).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// Some generators put quotes around it.
fn is_set(object: &Value, key: &str) -> bool {
    object.get(key).is_some_and(|flag| *flag == true || *flag == "true")
}

fn shortened(description: &str) -> String {
    prefix(description, MAX_DESCRIPTION_BYTES).to_owned()
}
