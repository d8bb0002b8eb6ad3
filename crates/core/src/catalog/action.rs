//! One Cedar action: a tool, or the reading of a server's resources or prompts.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use super::{ArgumentFormats, CarefulSettings, Record, ToolDefinition};
use crate::call::Effect;
use crate::config::{Binding, CommandTool, Rate, Remember, Selector, Server};
use crate::http_tool::Routes;
use crate::json::Json;
use crate::redact::Redactor;
use crate::schema_check::{SchemaCheck, SkippedKeyword};

/// Whether an action calls a tool, reads resources or gets prompts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ActionKind {
    Tool,
    Resources,
    Prompts,
}

/// One Cedar action, with its pinned definition and the operator's settings for it.
#[derive(Debug)]
pub struct Action {
    /// As policies name it: `files/read_text_file` or `files:resources/read`.
    pub id: String,
    pub server: String,
    pub name: String,
    pub kind: ActionKind,
    pub effect: Effect,
    pub external: bool,
    pub write_if: Vec<String>,
    pub labels: Vec<String>,
    /// Those of the config, and then those that they imply.
    pub bindings: Vec<(Selector, Binding)>,
    /// The arguments that the config leaves unbound on purpose.
    pub unbound: Vec<Selector>,
    /// Empty for a tool without bindings.
    pub formats: ArgumentFormats,
    pub carries_labels: bool,
    pub remember: Vec<(String, Remember)>,
    /// The fields of its result that an outsider cannot choose.
    pub trusted: Vec<Selector>,
    pub fills_trusted: bool,
    pub is_playbook: bool,
    pub rate: Option<Rate>,
    /// Absent when the journal's setting holds.
    pub record_result: Option<bool>,
    pub careful: Option<Box<CarefulSettings>>,
    pub input: Record,
    pub definition: Option<ToolDefinition>,
    template: Option<SealedTemplate>,
    schema_check: OnceLock<Option<SchemaCheck>>,
    skipped_keywords: OnceLock<Vec<SkippedKeyword>>,
}

/// The HTTP request or command line that a sealed tool's arguments are put into.
#[derive(Debug)]
enum SealedTemplate {
    Request(Arc<Routes>),
    CommandLine(Box<CommandTool>),
}

impl Action {
    pub fn tool(server_name: &str, server: &Server, definition: &ToolDefinition) -> Self {
        let json = definition.json();
        let mut input = Record::of_input(json.get("inputSchema").unwrap_or(&Json::Null));
        let declares = |selector: &Selector| selector.argument().is_none_or(|name| input.fields.contains_key(name));
        let settings = server.settings_of(definition.name(), declares);
        for (path, argument_type) in &settings.types {
            input.retype(path, *argument_type);
        }
        let mut bindings: Vec<_> = settings.resources.into_iter().collect();
        bindings.sort_by_key(|(_, binding)| binding.is_additional());
        let schema = json.get("inputSchema").filter(|_| !bindings.is_empty());
        let formats = schema.map(|schema| ArgumentFormats::of(&schema.to_value())).unwrap_or_default();
        let unbound = settings.unbound.unwrap_or_default();
        bindings.extend(formats.implied_bindings(&bindings, &input, &unbound));
        let hint = |name, value| json.get("annotations").and_then(|hints| hints.get(name)) == Some(&Json::Bool(value));
        let hinted = match (hint("readOnlyHint", true), hint("destructiveHint", false)) {
            (true, _) => Effect::Read,
            (false, true) => Effect::Write,
            (false, false) => Effect::Irreversible,
        };
        let request = server.http.as_ref().map(|http| SealedTemplate::Request(Arc::clone(&http.routes)));
        let command = || Some(SealedTemplate::CommandLine(Box::new(server.run.get(definition.name())?.clone())));
        // A query's statements say what it does, and a hint only says what some query could.
        let takes_queries = bindings.iter().any(|(_, binding)| binding.sql.is_some());
        let effect = settings.effect.unwrap_or(if takes_queries { Effect::Read } else { hinted });
        let write_if = settings.write_if.unwrap_or_default();
        let may_write = takes_queries || effect != Effect::Read || !write_if.is_empty();
        let external = settings.external.unwrap_or(!hint("openWorldHint", false));
        let fills_trusted = may_write
            && settings.fills_trusted.unwrap_or_else(|| may_fill_trusted(server, &bindings, &input, external));
        Self {
            id: format!("{server_name}/{}", definition.name()),
            server: server_name.to_owned(),
            name: definition.name().to_owned(),
            kind: ActionKind::Tool,
            effect,
            external,
            write_if,
            labels: settings.labels.unwrap_or_default(),
            bindings,
            unbound,
            formats,
            carries_labels: settings.carries_labels.unwrap_or(false),
            remember: settings.remember.into_iter().collect(),
            trusted: settings.trusted.unwrap_or_default(),
            fills_trusted,
            is_playbook: server.playbooks.contains_key(definition.name()),
            rate: settings.rate,
            record_result: settings.record_result,
            careful: CarefulSettings::of(settings.precheck, settings.verify, settings.idempotency),
            input,
            definition: Some(definition.clone()),
            template: request.or_else(command),
            schema_check: OnceLock::new(),
            skipped_keywords: OnceLock::new(),
        }
    }

    pub(super) fn reading(kind: ActionKind, server_name: &str, server: &Server) -> Self {
        let name = if kind == ActionKind::Prompts { "prompts/get" } else { "resources/read" };
        Self {
            id: format!("{server_name}:{name}"),
            server: server_name.to_owned(),
            name: name.to_owned(),
            kind,
            effect: Effect::Read,
            external: server.external.unwrap_or(false),
            write_if: Vec::new(),
            labels: server.labels.clone(),
            bindings: Vec::new(),
            unbound: Vec::new(),
            formats: ArgumentFormats::default(),
            carries_labels: false,
            remember: Vec::new(),
            trusted: Vec::new(),
            fills_trusted: false,
            is_playbook: false,
            rate: None,
            record_result: None,
            careful: None,
            input: Record { open: true, ..Record::default() },
            definition: None,
            template: None,
            schema_check: OnceLock::new(),
            skipped_keywords: OnceLock::new(),
        }
    }

    /// Every effect that a call may have.
    pub fn effects(&self) -> impl Iterator<Item = Effect> + use<> {
        let may_write = self.effect == Effect::Read && !self.write_if.is_empty();
        let most = match (self.has_sql_binding(), may_write) {
            (true, _) => Effect::Irreversible,
            (false, true) => Effect::Write,
            (false, false) => self.effect,
        };
        let possible = self.effect..=most;
        [Effect::Read, Effect::Write, Effect::Irreversible].into_iter().filter(move |it| possible.contains(it))
    }

    pub fn has_sql_binding(&self) -> bool {
        self.bindings.iter().any(|(_, binding)| binding.sql.is_some())
    }

    pub(crate) fn effect_of(&self, arguments: &Json) -> Effect {
        let is_given = |name: &String| arguments.get(name).is_some_and(|value| *value != Json::Null);
        if self.write_if.iter().any(is_given) { self.effect.max(Effect::Write) } else { self.effect }
    }

    /// The ids of the action groups that a call with this effect is in.
    pub fn groups(&self, effect: Effect) -> Vec<String> {
        let mut groups = vec![effect.as_str().to_owned()];
        groups.extend((effect == Effect::Irreversible).then(|| Effect::Write.as_str().to_owned()));
        groups.extend(self.external.then(|| "external".to_owned()));
        let is_among_all_tools = self.kind == ActionKind::Tool && !super::needs_named_permit(&self.id);
        groups.extend(is_among_all_tools.then(|| format!("{}/*", self.server)));
        groups
    }

    /// The entity types that its resources may have.
    pub fn resource_types(&self) -> BTreeSet<&str> {
        let bindings = || self.bindings.iter().map(|(_, binding)| binding);
        let mut types: BTreeSet<_> = bindings().flat_map(Binding::entity_types).map(|(name, _)| name).collect();
        let required = self.required_types();
        if types.is_empty() || bindings().any(|it| it.optional && !required.contains(it.entity_type.as_str())) {
            types.insert(self.unbound_type());
        }
        types
    }

    /// The entity types of which every call has a resource.
    pub fn required_types(&self) -> BTreeSet<&str> {
        let required = self.bindings.iter().filter(|(_, binding)| !binding.optional && binding.sql.is_none());
        let unbound = self.bindings.is_empty().then(|| self.unbound_type());
        required.map(|(_, binding)| binding.entity_type.as_str()).chain(unbound).collect()
    }

    /// Whether its server may take two ids of this type for the same when they differ only in case.
    pub fn ignores_case_of(&self, type_name: &str) -> bool {
        let mut bindings = self.bindings.iter().map(|(_, binding)| binding).filter(|binding| binding.sql.is_none());
        let is_bound = bindings.any(|binding| binding.entity_type.as_str() == type_name && !binding.case_sensitive);
        (is_bound && !matches!(type_name, "Path" | "Host"))
            || (self.kind == ActionKind::Resources && type_name == "Uri")
    }

    fn unbound_type(&self) -> &'static str {
        match self.kind {
            ActionKind::Tool => "Server",
            ActionKind::Resources => "Uri",
            ActionKind::Prompts => "Prompt",
        }
    }

    /// Whether a sealed tool can send these arguments as data. They must fit its schema, and be in their judged form.
    pub(crate) fn check_sendable(&self, arguments: &Json) -> Result<(), String> {
        match &self.template {
            None => Ok(()),
            Some(SealedTemplate::Request(routes)) => routes.request(&self.name, arguments).map(drop),
            Some(SealedTemplate::CommandLine(tool)) => tool.line(arguments).map(drop),
        }
    }

    /// Validates arguments with the tool's own schema. The message shows no value, since one may be secret.
    pub fn check_arguments(&self, arguments: &Json, redactor: &Redactor) -> Result<(), String> {
        self.input.check_keys(arguments, redactor)?;
        if let Some(SealedTemplate::Request(routes)) = &self.template {
            routes
                .check_keeps_nulls(&self.name, arguments, |copy| _ = self.input.drop_nulls_judged_as_defaults(copy))?;
        }
        let Some(check) = self.schema_check.get_or_init(|| self.compile_schema()) else { return Ok(()) };
        let mut value = arguments.to_value();
        if check.is_valid(&value) {
            return Ok(());
        }
        self.input.drop_optional_nulls(&mut value);
        check.validate(&value, redactor)
    }

    /// The parts of its schema that are left to the server. A value of the wrong type there has no Cedar form, so a
    /// policy that reads it denies.
    pub fn skipped_keywords(&self) -> &[SkippedKeyword] {
        // The compiled schema is not kept, since most tools are never called.
        self.skipped_keywords.get_or_init(|| self.compile_schema().map(|check| check.skipped).unwrap_or_default())
    }

    fn compile_schema(&self) -> Option<SchemaCheck> {
        Some(SchemaCheck::new(&self.definition.as_ref()?.json().get("inputSchema")?.to_value()))
    }
}

/// Whether a write may put a value where one of its server's trusted fields will show it. Any text that is not bound
/// may. Of a tool that sends to an address, only an argument counts that is named like such a field.
fn may_fill_trusted(server: &Server, bindings: &[(Selector, Binding)], input: &Record, is_external: bool) -> bool {
    let mut destinations = bindings.iter().filter(|(_, binding)| !binding.optional).peekable();
    let has_destination = destinations.peek().is_some();
    let sends =
        is_external && destinations.any(|(_, binding)| matches!(binding.entity_type.as_str(), "Email" | "Host"));
    let is_bound = |name: &str| {
        bindings.iter().any(|(it, binding)| it.argument() == Some(name) && (sends || binding.find.is_none()))
    };
    let unbound = input.fields.iter().filter(|(name, field)| field.value.may_hold_text() && !is_bound(name));
    server.tools.values().flat_map(|tool| tool.trusted.iter().flatten()).any(|path| {
        let field = path.as_str().rsplit(|c: char| !c.is_alphanumeric()).find(|name| !name.is_empty());
        let stem = field.unwrap_or_default().trim_end_matches('s').to_ascii_lowercase();
        let may_fill = |name: &String| !sends || name.to_ascii_lowercase().contains(&stem);
        !has_destination || (input.open && !sends) || unbound.clone().any(|(name, _)| may_fill(name))
    })
}
