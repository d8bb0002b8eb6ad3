//! One request that a tool makes, whether the config or a document describes it.

use http::{HeaderName, Method};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::encode::ParameterStyle;
use super::template::PathTemplate;
use super::{BodyFormat, Slashes, multipart, null};
use crate::call::Effect;
use crate::json::Json;
use crate::text::excerpt;

/// The HTTP request that one tool makes, before any arguments are put in.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Operation {
    pub method: Method,
    /// Absent when the agent gives the whole URL.
    pub path: Option<PathTemplate>,
    pub description: Option<String>,
    pub parameters: Vec<OperationParameter>,
    pub body: Option<OperationBody>,
    /// The `$defs` that the parameters' schemas refer to.
    pub definitions: Map<String, Value>,
}

/// How an operation's body is sent.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct OperationBody {
    pub format: BodyFormat,
    pub media_type: String,
    /// Whether it is sent even with no member in it.
    pub required: bool,
}

/// One parameter of an operation, with the argument that gives its value.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct OperationParameter {
    /// What the agent calls it.
    pub argument: String,
    /// What the agent would call it, if model APIs accepted that name.
    pub refused_name: Option<String>,
    /// What the API calls it.
    pub name: String,
    pub place: ParameterLocation,
    pub schema: Value,
    pub required: bool,
    /// With `explode`.
    pub style: (ParameterStyle, bool),
    pub slashes: Option<Slashes>,
    /// For a file in a form, the media type that the document gives it.
    pub media_type: Option<String>,
    /// The operator's value. Null leaves the parameter out.
    pub fixed: Option<Json>,
    /// What is sent when the agent gives nothing.
    pub default: Option<Json>,
}

/// The part of a request that a parameter goes into.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ParameterLocation {
    Path,
    Query,
    Header,
    /// One member of the body.
    Body,
    WholeBody,
    Url,
}

impl ParameterLocation {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Path => "path",
            Self::Query => "query",
            Self::Header => "header",
            Self::Body => "body",
            Self::WholeBody => "whole_body",
            Self::Url => "url",
        }
    }
}

impl OperationParameter {
    /// In the style that OpenAPI gives its place by default.
    pub(crate) fn new(name: &str, place: ParameterLocation, schema: Value, required: bool) -> Self {
        let is_pair =
            matches!(place, ParameterLocation::Query | ParameterLocation::Body | ParameterLocation::WholeBody);
        Self {
            argument: name.to_owned(),
            name: name.to_owned(),
            place,
            schema,
            required: required || matches!(place, ParameterLocation::Path | ParameterLocation::Url),
            style: if is_pair { (ParameterStyle::Form, true) } else { (ParameterStyle::Simple, false) },
            refused_name: None,
            slashes: None,
            media_type: None,
            fixed: None,
            default: None,
        }
    }

    /// Takes `style` and `explode` from a description in OpenAPI's words.
    pub(crate) fn styled(mut self, style: Option<&Value>, explode: Option<&Value>) -> Result<Self, String> {
        let unfit = || format!("`{}` has a `style` that does not fit its place", excerpt(&self.name));
        let style = style.map_or(Ok(self.style.0), ParameterStyle::deserialize).map_err(|_| unfit())?;
        let fits = match style {
            ParameterStyle::Json => true,
            ParameterStyle::Simple => matches!(self.place, ParameterLocation::Path | ParameterLocation::Header),
            ParameterStyle::Label | ParameterStyle::Matrix => self.place == ParameterLocation::Path,
            _ => matches!(self.place, ParameterLocation::Query | ParameterLocation::Body),
        };
        if !fits && style != self.style.0 {
            return Err(unfit());
        }
        self.style = (style, explode.and_then(Value::as_bool).unwrap_or(style == ParameterStyle::Form));
        Ok(self)
    }

    /// Makes it a file, if its schema is that of one. The body must be multipart or binary.
    pub(crate) fn into_file_if_binary(self) -> Self {
        if !multipart::is_file(&self.schema) {
            return self;
        }
        let schema = multipart::file_schema(&self.schema, self.place == ParameterLocation::Body);
        Self { schema, style: (ParameterStyle::File, true), ..self }
    }

    pub(crate) fn is_in_body(&self) -> bool {
        matches!(self.place, ParameterLocation::Body | ParameterLocation::WholeBody)
    }

    /// Whether the schema names this type, by itself or as an alternative.
    pub(crate) fn may_be(&self, kind: &str) -> bool {
        let names = |schema: &Value| match schema.get("type") {
            Some(Value::Array(kinds)) => kinds.iter().any(|other| other == kind),
            other => other.is_some_and(|other| other == kind),
        };
        let schema = null::without_alternative(&self.schema);
        let alternatives = ["anyOf", "oneOf"].into_iter().filter_map(|key| schema.get(key)?.as_array());
        names(schema) || alternatives.flatten().any(names)
    }

    /// Whether an agent that set it could choose the method, the destination or who it is taken for.
    pub(crate) fn steers_request(&self) -> bool {
        match self.place {
            ParameterLocation::Header => self.name.parse::<HeaderName>().ok().is_none_or(|name| steers(name.as_str())),
            ParameterLocation::Query | ParameterLocation::Body => overrides_method(&self.name),
            _ => false,
        }
    }
}

impl Operation {
    pub(crate) fn effect(&self) -> Effect {
        match self.method {
            Method::GET | Method::HEAD | Method::OPTIONS => Effect::Read,
            Method::POST | Method::PUT | Method::PATCH => Effect::Write,
            _ => Effect::Irreversible,
        }
    }

    /// Such as `GET /lights/{id}`.
    pub(crate) fn line(&self) -> String {
        format!("{} {}", self.method, self.path.as_ref().map_or("URL", |path| &path.text))
    }
}

/// `TRACE` is not among them, since it sends the credential back.
pub(crate) fn method(text: &str) -> Result<Method, String> {
    let known = [Method::GET, Method::HEAD, Method::OPTIONS, Method::POST, Method::PUT, Method::PATCH, Method::DELETE];
    let found = known.into_iter().find(|method| method.as_str().eq_ignore_ascii_case(text));
    found.ok_or_else(|| format!("the method `{}` is not supported", excerpt(text)))
}

/// Takes a header's name in lower case.
pub(crate) fn frames_message(header: &str) -> bool {
    const NAMES: &str = "accept-encoding connection content-encoding content-length expect keep-alive te trailer \
                         transfer-encoding upgrade";
    NAMES.split(' ').any(|name| name == header)
}

fn steers(header: &str) -> bool {
    const NAMES: &str = "authorization content-type cookie forwarded host x-real-ip x-rewrite-url";
    const STARTS: [&str; 5] = ["proxy-", "x-forwarded-", "x-original-", "x-http-method", "x-method-"];
    // CGI and its heirs read `_` as `-`.
    let header = header.replace('_', "-");
    frames_message(&header)
        || NAMES.split(' ').any(|name| name == header)
        || STARTS.iter().any(|start| header.starts_with(start))
}

/// Rails, Laravel and others take the method from this key of a query or a body.
pub(crate) fn overrides_method(key: &str) -> bool {
    key.eq_ignore_ascii_case("_method")
}
