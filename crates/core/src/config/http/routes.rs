//! Turns operations into tools. A parameter that the operator fixes is not an argument of the tool.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::{CredentialCarrier, Http, HttpTool};
use crate::config::sealed::definition;
use crate::digest;
use crate::http_tool::operation::{Operation, OperationParameter, ParameterLocation};
use crate::http_tool::template::PathTemplate;
use crate::http_tool::{OPERATION_KEY, Rename, Route, Routes, Slashes, names};
use crate::json::{Json, Raw};
use crate::openapi::OpenApiDocument;
use crate::schema_check::parameter::validator;
use crate::text::{excerpt, fold_case};

/// A small document can give many operations the same large schema.
const MAX_IMPORTED_BYTES: usize = 8 << 20;

impl Http {
    /// A fault in the config is an error. One in the document only skips its operation.
    pub(in crate::config) fn make_routes(&mut self, document: Option<&OpenApiDocument>) -> Result<(), String> {
        let mut routes =
            Routes { paths: document.map(OpenApiDocument::paths).unwrap_or_default(), ..Routes::default() };
        for (name, tool) in &self.tools {
            self.add_named(&mut routes, name, tool, document).map_err(|cause| format!("tools.{name}: {cause}"))?;
        }
        let renamed: HashSet<_> =
            self.tools.values().filter_map(|tool| document?.find(tool.operation.as_ref()?).ok()).collect();
        let all_chosen = document.map(|document| document.choose(&self.operations, &renamed)).transpose()?;
        let mut bytes = 0;
        for (label, chosen) in all_chosen.into_iter().flatten() {
            let suggested = names::of_operation(&label);
            let made = chosen.and_then(|(name, operation)| match routes.tools.contains_key(&name) {
                true => Err(format!("another tool is named `{name}`; give it a name under `tools`")),
                false => Ok((self.route(&name, operation, &HttpTool::default(), true)?, name)),
            });
            match made {
                Ok((route, name)) => {
                    bytes += route.definition.bytes().len();
                    let rename = (suggested != name).then(|| Rename::Tool { from: suggested, to: name.clone() });
                    routes.renames.extend(rename);
                    routes.tools.insert(name, route);
                }
                Err(reason) => drop(routes.skipped.insert(excerpt(&label), reason)),
            }
            if bytes > MAX_IMPORTED_BYTES {
                return Err("the tools of `operations` come to more than 8 MB; choose fewer".to_owned());
            }
        }
        let parameters = || routes.tools.values().flat_map(|route| &route.operation.parameters);
        // A misspelt name would leave the real one to the agent.
        if let Some(name) = self.fixed.keys().find(|name| !parameters().any(|parameter| parameter.is_called(name)))
            && !routes.tools.is_empty()
        {
            return Err(format!("`fixed` names `{name}`, and no tool has that parameter"));
        }
        for (tool, route) in &routes.tools {
            for parameter in route.operation.parameters.iter().filter(|parameter| parameter.fixed.is_none()) {
                let rename = |from| Rename::Argument { tool: tool.clone(), from, to: parameter.argument.clone() };
                routes.renames.extend(parameter.refused_name.clone().map(rename));
            }
        }
        self.routes = Arc::new(routes);
        Ok(())
    }

    fn add_named(
        &self,
        routes: &mut Routes,
        name: &str,
        tool: &HttpTool,
        document: Option<&OpenApiDocument>,
    ) -> Result<(), String> {
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte)) {
            return Err("a tool's name may hold only letters, digits, `_`, `-` and `.`".to_owned());
        }
        let operation = match tool.operation.as_ref().zip(document) {
            None => tool.described(|name| tool.fixed.contains_key(name) || self.fixed.contains_key(name))?,
            Some(_) if tool.method.is_some() || tool.path.is_some() || tool.body.is_some() => {
                return Err("`operation` takes the place of `method`, `path` and `body`".to_owned());
            }
            Some(_) if !tool.parameters.is_empty() => return Err("`operation` has its own parameters".to_owned()),
            Some((wanted, document)) => match document.find(wanted).and_then(|found| document.operation(found)) {
                Ok(operation) => operation,
                Err(reason) => {
                    routes.skipped.insert(excerpt(wanted), reason);
                    return Ok(());
                }
            },
        };
        if operation.path.is_some() != self.url.is_some() {
            return Err("a `path` needs the server's `url`, and a parameter `in: url` a server without one".to_owned());
        }
        let is_unknown = |name: &&String| !operation.parameters.iter().any(|parameter| parameter.is_called(name));
        if let Some(unknown) = tool.fixed.keys().chain(tool.slashes.keys()).find(is_unknown) {
            return Err(format!("it has no parameter `{unknown}`"));
        }
        match (self.route(name, operation, tool, tool.operation.is_some()), &tool.operation) {
            (Ok(route), _) => {
                routes.paths.extend(route.operation.path.clone().map(|path| (route.operation.method.clone(), path)));
                routes.tools.insert(name.to_owned(), route);
            }
            (Err(reason), Some(wanted)) => drop(routes.skipped.insert(excerpt(wanted), reason)),
            (Err(cause), None) => return Err(cause),
        }
        Ok(())
    }

    fn route(&self, name: &str, mut operation: Operation, tool: &HttpTool, is_imported: bool) -> Result<Route, String> {
        let carrier = self.credential.as_ref().map(|credential| credential.carrier()).transpose()?;
        let mut reserved: BTreeSet<_> = tool.fixed.keys().chain(self.fixed.keys()).map(|key| fold_case(key)).collect();
        if let Some(CredentialCarrier::Query(key)) = &carrier {
            reserved.insert(fold_case(key));
        }
        let mut multi_segment = Vec::new();
        for parameter in &mut operation.parameters {
            let fixed = tool.fixed.iter().chain(&self.fixed).find(|(name, _)| parameter.is_called(name));
            let slashes = tool.slashes.iter().find(|(name, _)| parameter.is_called(name)).map(|(_, how)| *how);
            if slashes.is_none() && fixed.is_none() && parameter.slashes.is_some() {
                multi_segment.push(parameter.name.clone());
            }
            parameter.slashes = slashes.or(parameter.slashes);
            let is_replaced = carrier.is_some() && fixed.is_none() && parameter.asks_for_credential();
            parameter.fixed = if (is_replaced || self.sets(parameter, carrier.as_ref())) && is_imported {
                Some(Json::Null)
            } else {
                self.fixed_value(parameter, fixed.map(|(_, value)| value), carrier.as_ref(), is_imported)?
            };
            parameter.check_fixed()?;
            reserved.extend(parameter.fixed.is_some().then(|| fold_case(&parameter.name)));
        }
        check_path(&operation)?;
        if let Some(path) = &mut operation.path {
            let in_path = || operation.parameters.iter().filter(|one| one.place == ParameterLocation::Path);
            path.set_spanning(|name| in_path().any(|one| one.name == name && one.slashes == Some(Slashes::Segments)));
        }
        let wire_form = wire_form(&operation, multi_segment);
        let schema = input_schema(&operation);
        validator(&schema)?;
        let description = tool.description.clone().or(operation.description.take()).unwrap_or_else(|| operation.line());
        let mut definition = definition(name, Some(&description), schema, operation.effect());
        if let Some(members) = definition.as_object_mut().filter(|_| is_imported) {
            members.insert("_meta".to_owned(), json!({ OPERATION_KEY: wire_form }));
        }
        Ok(Route { operation, reserved, definition: Raw::of(&definition), wire_form, is_imported })
    }

    /// Whether `headers` or `credential` gives this parameter its value.
    fn sets(&self, parameter: &OperationParameter, carrier: Option<&CredentialCarrier>) -> bool {
        let is_it = |name: &str| name.replace('_', "-").eq_ignore_ascii_case(&parameter.name.replace('_', "-"));
        let carrying = carrier.and_then(CredentialCarrier::header).map(|header| header.as_str());
        match parameter.place {
            ParameterLocation::Header => self.headers.keys().map(String::as_str).chain(carrying).any(is_it),
            ParameterLocation::Query => matches!(carrier, Some(CredentialCarrier::Query(key)) if is_it(key)),
            _ => false,
        }
    }

    fn fixed_value(
        &self,
        parameter: &OperationParameter,
        fixed: Option<&Value>,
        carrier: Option<&CredentialCarrier>,
        is_imported: bool,
    ) -> Result<Option<Json>, String> {
        let name = excerpt(&parameter.name);
        match fixed {
            _ if self.sets(parameter, carrier) => Err(format!("`{name}` is set by `headers` or `credential` already")),
            // A document may require what the server takes from elsewhere, such as a token.
            Some(Value::Null) if parameter.required && (!is_imported || parameter.place == ParameterLocation::Path) => {
                Err(format!("`{name}` is required, so it cannot be left out"))
            }
            Some(Value::String(text)) if text.contains("${") => {
                Err(format!("the `fixed` value of `{name}` cannot read the environment"))
            }
            Some(value) => Ok(Some(value.into())),
            None if !parameter.steers_request() => Ok(None),
            None if is_imported && !parameter.required => Ok(Some(Json::Null)),
            None => Err(format!("`{name}` is not the agent's to set; give it a value under `fixed` or `headers`")),
        }
    }
}

impl OperationParameter {
    /// Many servers ignore the case of a key, so `Owner` must not get round a fixed `owner`.
    fn is_called(&self, name: &str) -> bool {
        self.argument == name || self.refused_name.as_deref() == Some(name) || fold_case(&self.name) == fold_case(name)
    }

    /// Whether it is another place for the caller's own token, as in each of Slack's operations.
    fn asks_for_credential(&self) -> bool {
        let description = self.schema.get("description").and_then(Value::as_str).unwrap_or_default();
        self.place != ParameterLocation::Path
            && matches!(self.name.as_str(), "token" | "access_token")
            && fold_case(description).starts_with(&fold_case("authentication token"))
    }
}

fn check_path(operation: &Operation) -> Result<(), String> {
    let in_path = operation.parameters.iter().filter(|parameter| parameter.place == ParameterLocation::Path);
    let described: BTreeSet<_> = in_path.map(|parameter| parameter.name.as_str()).collect();
    let named: BTreeSet<_> = operation.path.iter().flat_map(PathTemplate::parameters).collect();
    match described.symmetric_difference(&named).next() {
        Some(name) => Err(format!("`{}` must stand both in the path and among its parameters", excerpt(name))),
        None => Ok(()),
    }
}

fn input_schema(operation: &Operation) -> Value {
    let open = || operation.parameters.iter().filter(|parameter| parameter.fixed.is_none());
    let properties: Map<_, _> = open().map(|open| (open.argument.clone(), open.schema.clone())).collect();
    let required: Vec<_> = open().filter(|open| open.required).map(|open| open.argument.as_str()).collect();
    let members = [
        ("type", Some(json!("object"))),
        ("properties", Some(properties.into())),
        ("required", (!required.is_empty()).then(|| required.into())),
        ("additionalProperties", Some(false.into())),
        ("$defs", (!operation.definitions.is_empty()).then(|| operation.definitions.clone().into())),
    ];
    members.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}

/// The method and the path, and a digest of where each parameter goes. `multi_segment` are the parameters that the
/// document, and not the config, lets hold slashes.
fn wire_form(operation: &Operation, multi_segment: Vec<String>) -> String {
    let place = |parameter: &OperationParameter| {
        let OperationParameter { argument, name, place, style, .. } = parameter;
        json!([argument, name, place.as_str(), style.0.pinned_name(), style.1]).to_string()
    };
    let places: BTreeSet<_> = operation.parameters.iter().map(place).collect();
    let media_type = operation.body.iter().map(|body| body.media_type.clone());
    let digest = hex::encode(digest::of_parts(places.into_iter().chain(media_type).chain(multi_segment)));
    format!("{} {}", operation.line(), crate::text::prefix(&digest, 32))
}
