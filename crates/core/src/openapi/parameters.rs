//! An operation's parameters, in either dialect.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};

use super::schema::SchemaConverter;
use super::{Dialect, OpenApiDocument, is_set, list_at, shortened, text_at};
use crate::http_tool::encode::ParameterStyle;
use crate::http_tool::operation::{OperationBody, OperationParameter, ParameterLocation};
use crate::http_tool::{BodyFormat, Slashes, names};
use crate::text::{excerpt, fold_case};

pub(super) const MAX_PARAMETERS: usize = 1000;
/// A query repeats a name for each item of a list.
const MAX_NAME_BYTES: usize = 256;

/// Reads the parameters and the body of one operation.
pub(super) struct OperationReader<'a> {
    pub document: &'a OpenApiDocument,
    pub schemas: SchemaConverter<'a>,
    pub parameters: Vec<OperationParameter>,
    pub body: Option<OperationBody>,
}

/// An operation's parameters, its body, and the `$defs` that their schemas refer to.
type OperationParts = (Vec<OperationParameter>, Option<OperationBody>, Map<String, Value>);

impl<'a> OperationReader<'a> {
    pub(crate) fn new(document: &'a OpenApiDocument) -> Self {
        Self { document, schemas: SchemaConverter::new(document), parameters: Vec::new(), body: None }
    }

    pub(crate) fn read(&mut self, item: &'a Value, operation: &'a Value) -> Result<(), String> {
        let (shared, own) = (list_at(item, "parameters"), list_at(operation, "parameters"));
        if shared.len() + own.len() > MAX_PARAMETERS {
            return Err(format!("it has more than {MAX_PARAMETERS} parameters"));
        }
        // The operation's own take the place of its path's.
        let (mut all, mut positions) = (Vec::new(), HashMap::new());
        for described in shared.iter().chain(own) {
            let described = self.document.resolved(described)?;
            let key = text_at(described, "name").zip(text_at(described, "in"));
            let key = key.ok_or("one of its parameters lacks `name` or `in`")?;
            let position = *positions.entry(key).or_insert(all.len());
            match all.get_mut(position) {
                Some(earlier) => *earlier = (key, described),
                None => all.push((key, described)),
            }
        }
        let fields = || all.iter().filter(|((_, place), _)| *place == "formData");
        if fields().next().is_some() {
            self.swagger_form(operation, fields().any(|(_, field)| text_at(field, "type") == Some("file")));
        }
        for ((name, place), described) in all {
            let unsupported = |what| Err(format!("it needs `{}`, {what}, which is not supported", excerpt(name)));
            match place {
                "path" => self.add(name, ParameterLocation::Path, described)?,
                "query" => self.add(name, ParameterLocation::Query, described)?,
                // OpenAPI says that these three are ignored as parameters.
                "header" if ["accept", "content-type", "authorization"].contains(&&*name.to_ascii_lowercase()) => {}
                "header" => self.add(name, ParameterLocation::Header, described)?,
                "body" => self.swagger_body(operation, described)?,
                "formData" => self.add(name, ParameterLocation::Body, described)?,
                other if is_set(described, "required") => return unsupported(format!("in `{}`", excerpt(other))),
                _ => {}
            }
        }
        operation.get("requestBody").map_or(Ok(()), |body| self.request_body(self.document.resolved(body)?))
    }

    fn add(&mut self, name: &str, place: ParameterLocation, described: &'a Value) -> Result<(), String> {
        let content = described.get("content").and_then(Value::as_object).and_then(|content| content.iter().next());
        let source = content.map_or(described, |(_, media)| media).get("schema");
        // Swagger writes the schema's keywords in the parameter itself.
        let is_swagger = self.document.dialect == Dialect::Swagger;
        let source = source.or(is_swagger.then_some(described));
        let mut schema = source.map_or(Ok(serde_json::json!({ "type": "string" })), |it| self.schemas.convert(it))?;
        if let Some((keywords, description)) = schema.as_object_mut().zip(text_at(described, "description")) {
            keywords.insert("description".to_owned(), shortened(description).into());
        }
        let mut parameter = OperationParameter::new(name, place, schema, is_set(described, "required"));
        let is_pair = matches!(place, ParameterLocation::Query | ParameterLocation::Body);
        parameter.style = match (content, text_at(described, "collectionFormat")) {
            (Some((media_type, _)), _) if super::body::is_json(media_type) => (ParameterStyle::Json, false),
            _ if !is_swagger => {
                parameter = parameter.styled(described.get("style"), described.get("explode"))?;
                parameter.style
            }
            (_, None | Some("csv")) => (parameter.style.0, false),
            (_, Some("multi")) if is_pair => (ParameterStyle::Form, true),
            (_, Some("ssv")) if is_pair => (ParameterStyle::SpaceDelimited, false),
            (_, Some("tsv")) if is_pair => (ParameterStyle::TabDelimited, false),
            (_, Some("pipes")) if is_pair => (ParameterStyle::PipeDelimited, false),
            _ => return Err(format!("the `collectionFormat` of `{}` is not supported there", excerpt(name))),
        };
        parameter.slashes = is_multi_segment(described).then_some(Slashes::Segments);
        let is_multipart = self.body.as_ref().is_some_and(|body| body.format == BodyFormat::Multipart);
        if place == ParameterLocation::Body && is_multipart {
            parameter = parameter.into_file_if_binary();
        }
        self.parameters.push(parameter);
        Ok(())
    }

    /// Arguments share one object, so a name that is taken gets its place before it: `body_id`.
    pub(crate) fn finish(mut self) -> Result<OperationParts, String> {
        self.parameters.sort_by_key(|parameter| parameter.place as u8);
        let mut taken = HashSet::new();
        for parameter in &mut self.parameters {
            if parameter.name.len() > MAX_NAME_BYTES {
                return Err(format!("the name of `{}` is over {MAX_NAME_BYTES} bytes", excerpt(&parameter.name)));
            }
            if !taken.insert(fold_case(&parameter.argument)) {
                parameter.argument = format!("{}_{}", parameter.place.as_str(), parameter.name);
                if !taken.insert(fold_case(&parameter.argument)) {
                    return Err(format!("too many of its parameters are named `{}`", excerpt(&parameter.name)));
                }
            }
        }
        // Last, so that each name that can stay does.
        for parameter in &mut self.parameters {
            let accepted = names::for_argument(&parameter.argument, |name| taken.contains(&fold_case(name)));
            if accepted != parameter.argument {
                if !taken.insert(fold_case(&accepted)) {
                    return Err(format!("too many of its parameters are named `{accepted}`"));
                }
                parameter.refused_name = Some(std::mem::replace(&mut parameter.argument, accepted));
            }
        }
        Ok((self.parameters, self.body, self.schemas.finish()?))
    }
}

/// GitHub's mark for a path parameter that may hold slashes, such as a file's path or a branch.
pub(super) fn is_multi_segment(described: &Value) -> bool {
    let mut places = std::iter::once(described).chain(described.get("schema"));
    text_at(described, "in") == Some("path") && places.any(|place| is_set(place, "x-multi-segment"))
}
