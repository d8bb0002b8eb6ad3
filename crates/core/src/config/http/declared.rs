//! An operation as the config describes it.

use http::Method;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::HttpTool;
use crate::http_tool::encode::ParameterStyle;
use crate::http_tool::operation::ParameterLocation::{self, Body, Path, Query, Url, WholeBody};
use crate::http_tool::operation::{self, Operation, OperationBody, OperationParameter};
use crate::http_tool::template::PathTemplate;
use crate::http_tool::{BodyFormat, multipart};
use crate::json::Json;
use crate::schema_check;

impl HttpTool {
    /// `is_fixed` says which of the path's parameters need no description.
    pub(super) fn described(&self, is_fixed: impl Fn(&str) -> bool) -> Result<Operation, String> {
        let method = self.method.as_deref().map_or(Ok(Method::GET), operation::method)?;
        let path = self.path.as_deref().map(PathTemplate::parse).transpose()?;
        let in_path: Vec<_> = path.iter().flat_map(PathTemplate::parameters).collect();
        let has_body = matches!(method, Method::POST | Method::PUT | Method::PATCH);
        let usual = if has_body { Body } else { Query };
        let mut parameters = Vec::new();
        for (argument, keys) in &self.parameters {
            let read = self.parameter(argument, keys.clone(), &in_path, usual);
            parameters.push(read.map_err(|cause| format!("parameters.{argument}: {cause}"))?);
        }
        for name in in_path.iter().filter(|name| is_fixed(name)) {
            if !parameters.iter().any(|known| known.place == Path && known.name == *name) {
                parameters.push(OperationParameter::new(name, Path, json!({}), true));
            }
        }
        let count = |place| parameters.iter().filter(|parameter| parameter.place == place).count();
        let (members, wholes, format) = (count(Body), count(WholeBody), self.body);
        let has_no_members = wholes > 0 || matches!(format, Some(BodyFormat::Text | BodyFormat::Binary));
        if wholes > 1 || (members > 0 && has_no_members) {
            return Err("a body is either one parameter `in: whole_body`, or JSON or a form made of members".to_owned());
        }
        if count(Url) != usize::from(path.is_none()) || (path.is_none() && count(Query) > 0) {
            return Err("it needs either a `path`, or one parameter `in: url` and none in the query".to_owned());
        }
        let body = (members + wholes > 0 || format.is_some()).then(|| {
            let format = format.unwrap_or(BodyFormat::Json);
            let media_type = match format {
                BodyFormat::Json => "application/json",
                BodyFormat::Form => "application/x-www-form-urlencoded",
                BodyFormat::Multipart => multipart::MEDIA_TYPE,
                BodyFormat::Binary => multipart::BYTES,
                BodyFormat::Text => "text/plain; charset=utf-8",
            };
            OperationBody { format, media_type: media_type.to_owned(), required: wholes == 0 }
        });
        Ok(Operation { method, path, description: None, parameters, body, definitions: Map::new() })
    }

    fn parameter(
        &self,
        argument: &str,
        mut keys: Map<String, Value>,
        in_path: &[&str],
        usual: ParameterLocation,
    ) -> Result<OperationParameter, String> {
        let name = keys.shift_remove("name").map_or(Ok(argument.to_owned()), String::deserialize);
        let name = name.map_err(|error| format!("`name`: {error}"))?;
        let usual = if in_path.contains(&name.as_str()) { Path } else { usual };
        let place = keys.shift_remove("in").map_or(Ok(usual), ParameterLocation::deserialize);
        let place = place.map_err(|error| format!("`in`: {error}"))?;
        // As a list, it is the schema's own keyword.
        let required = keys.get("required").and_then(Value::as_bool);
        keys.retain(|key, _| key != "required" || required.is_none());
        let (style, explode) = (keys.shift_remove("style"), keys.shift_remove("explode"));
        if explode.as_ref().is_some_and(|explode| !explode.is_boolean()) {
            return Err("`explode` is true or false".to_owned());
        }
        if !["type", "enum", "const", "allOf", "anyOf", "oneOf", "properties"].iter().any(|key| keys.contains_key(*key))
        {
            keys.insert("type".to_owned(), json!(if keys.contains_key("items") { "array" } else { "string" }));
        }
        let default = keys.get("default").map(Json::from);
        let mut parameter = OperationParameter::new(&name, place, keys.into(), required == Some(true));
        schema_check::parameter::check(&parameter.schema, "in name style explode")?;
        if place == Body && self.body == Some(BodyFormat::Form) && parameter.may_be("object") {
            parameter.style.0 = ParameterStyle::Json;
        }
        parameter.required &= default.is_none();
        let parameter = OperationParameter { argument: argument.to_owned(), default, ..parameter };
        let parameter = parameter.styled(style.as_ref(), explode.as_ref())?;
        Ok(match (place, self.body) {
            (Body, Some(BodyFormat::Multipart)) => parameter.into_file_if_binary(),
            (WholeBody, Some(BodyFormat::Binary)) => {
                OperationParameter { schema: multipart::file_schema(&parameter.schema, false), ..parameter }
            }
            _ => parameter,
        })
    }
}
