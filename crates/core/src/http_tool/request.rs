//! From a tool's arguments to its request. Offline commands use this too, so they refuse what the gateway would.

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use url::Url;

use super::encode::{self, ParameterStyle, escaped};
use super::multipart::{self, MultipartBody};
use super::operation::{OperationBody, OperationParameter, ParameterLocation, overrides_method};
use super::routes::{Route, Routes};
use super::template::{PathTemplate, SegmentPiece, decoded, leaves_its_place};
use super::{BodyFormat, Slashes, null};
use crate::json::Json;
use crate::text::{excerpt, fold_case};

/// Servers take less, and the HTTP library no more than 64 kB.
const MAX_TARGET_BYTES: usize = 32 << 10;
/// Outside JSON each value is written with its name, so a short list can come to a very long text.
const MAX_VALUES: usize = 10_000;

const NOT_NULLABLE: &str = "has null where the API takes none: give a value there, or leave it out";

/// An HTTP tool's request, without the origin, the operator's headers and the credential.
#[derive(Debug)]
pub struct HttpRequest {
    pub method: Method,
    pub target: RequestTarget,
    pub headers: HeaderMap,
    pub body: Option<Vec<u8>>,
}

/// Where an HTTP tool's request goes.
#[derive(Debug)]
pub enum RequestTarget {
    /// An escaped path and query, to be added to the server's `url`.
    Below(String),
    /// The agent's choice.
    Anywhere(Url),
}

/// A parameter with the value that is sent for it.
type ParameterValue<'a> = (&'a OperationParameter, &'a Json);

impl Routes {
    /// The arguments must fit the tool's schema. An error shows no value, since one may be secret.
    pub fn request(&self, tool: &str, arguments: &Json) -> Result<HttpRequest, String> {
        let route = self.tools.get(tool).ok_or("the API no longer has this operation")?;
        let operation = &route.operation;
        let is_json = operation.body.as_ref().is_some_and(|body| body.format == BodyFormat::Json);
        let in_json = |one: &OperationParameter| one.style.0 == ParameterStyle::Json || (is_json && one.is_in_body());
        let mut given = Vec::new();
        for parameter in &operation.parameters {
            given.extend(route.value_of(parameter, arguments, in_json(parameter))?.map(|value| (parameter, value)));
        }
        let at = |place| given.iter().copied().filter(move |(parameter, _)| parameter.place == place);
        if given.iter().filter(|(one, _)| !in_json(one)).map(|(_, value)| values_in(value)).sum::<usize>() > MAX_VALUES
        {
            return Err(format!("they have more than {MAX_VALUES} values for the URL, the headers or a form"));
        }

        let target = match &operation.path {
            Some(template) => {
                let path = path(template, &given)?;
                self.check_reaches_no_other(&operation.method, template, &path)?;
                let query = route.pairs(at(ParameterLocation::Query))?;
                let target = if query.is_empty() { path } else { format!("{path}?{query}") };
                if target.len() > MAX_TARGET_BYTES {
                    return Err(format!("they make a URL longer than {MAX_TARGET_BYTES} bytes"));
                }
                RequestTarget::Below(target)
            }
            None => RequestTarget::Anywhere(url(at(ParameterLocation::Url).next().ok_or("the URL is missing")?)?),
        };
        let mut headers = at(ParameterLocation::Header).map(header).collect::<Result<HeaderMap, _>>()?;
        let mut body = None;
        if let Some(described) = &operation.body
            && let Some((media_type, bytes)) =
                route.body(described, at(ParameterLocation::WholeBody).next(), at(ParameterLocation::Body).collect())?
        {
            headers.extend(HeaderValue::from_str(&media_type).ok().map(|media_type| (CONTENT_TYPE, media_type)));
            body = Some(bytes);
        }
        Ok(HttpRequest { method: operation.method.clone(), target, headers, body })
    }

    /// Refuses a null in the body that would be left out because policies take it for its default. `drop_nulls`
    /// removes those from a copy of the arguments.
    pub(crate) fn check_keeps_nulls(
        &self,
        tool: &str,
        arguments: &Json,
        drop_nulls: impl Fn(&mut Json),
    ) -> Result<(), String> {
        let parameters = self.tools.get(tool).into_iter().flat_map(|route| &route.operation.parameters);
        for parameter in parameters.filter(|one| one.is_in_body() && one.default.is_none()) {
            let with_null = arguments.get(&parameter.argument).filter(|value| holds(value, &is_null));
            let Some(value) = with_null else { continue };
            let mut kept = Json::Object(vec![(parameter.argument.clone(), value.clone())]);
            drop_nulls(&mut kept);
            if kept.get(&parameter.argument) != Some(value) {
                return Err(parameter.fault(NOT_NULLABLE));
            }
        }
        Ok(())
    }

    fn check_reaches_no_other(&self, method: &Method, own: &PathTemplate, path: &str) -> Result<(), String> {
        // Some routers see an encoded slash as a slash.
        let path = decoded(path).to_lowercase();
        let segments: Vec<_> = path.split_terminator('/').skip(1).map(str::to_owned).collect();
        let answers = |other: &Method| other == method || (other == Method::GET && method == Method::HEAD);
        match self.paths.iter().find(|(other, template)| answers(other) && template.takes_from(own, &segments)) {
            Some((_, other)) => Err(format!("they lead to another operation, `{method} {}`", excerpt(&other.text))),
            None => Ok(()),
        }
    }
}

impl OperationParameter {
    /// A value of the operator's that cannot be sent would fail every call, and the agent could not mend it.
    pub(crate) fn check_fixed(&self) -> Result<(), String> {
        let Some(value) = self.fixed.as_ref().filter(|value| **value != Json::Null) else { return Ok(()) };
        match self.place {
            ParameterLocation::Path => in_path(self, value).map(drop).map_err(|cause| self.fault(cause)),
            ParameterLocation::Query => {
                encode::pairs(&self.name, value, self.style).map(drop).map_err(|cause| self.fault(cause))
            }
            ParameterLocation::Header => header((self, value)).map(drop),
            ParameterLocation::Url => url((self, value)).map(drop),
            ParameterLocation::Body | ParameterLocation::WholeBody => Ok(()),
        }
        .map_err(|cause| format!("the `fixed` {cause}"))
    }

    fn fault(&self, cause: impl std::fmt::Display) -> String {
        format!("`{}` {cause}", excerpt(&self.argument))
    }
}

fn is_null(value: &Json) -> bool {
    *value == Json::Null
}

/// Whether the value, or any value inside it, passes the test.
fn holds(value: &Json, test: &dyn Fn(&Json) -> bool) -> bool {
    test(value)
        || value.items().iter().chain(value.members().iter().map(|(_, inner)| inner)).any(|inner| holds(inner, test))
}

fn values_in(value: &Json) -> usize {
    match value {
        Json::Array(items) => items.iter().map(values_in).sum(),
        Json::Object(members) => members.iter().map(|(_, value)| values_in(value)).sum(),
        _ => 1,
    }
}

fn path(template: &PathTemplate, given: &[ParameterValue<'_>]) -> Result<String, String> {
    let mut path = String::new();
    for pieces in &template.segments {
        let (mut segment, mut last) = (String::new(), None);
        for piece in pieces {
            match piece {
                SegmentPiece::Literal(text) => segment.push_str(text),
                SegmentPiece::Parameter(name) => {
                    let found = given.iter().find(|(one, _)| one.place == ParameterLocation::Path && one.name == *name);
                    let (parameter, value) = found.ok_or_else(|| format!("`{}` is missing", excerpt(name)))?;
                    segment.push_str(&in_path(parameter, value).map_err(|cause| parameter.fault(cause))?);
                    last = Some(parameter);
                }
            }
        }
        // A proxy and the server behind it may each decode the path.
        let twice = decoded(&decoded(&segment));
        if let Some(parameter) = last.filter(|_| twice.split(['/', '\\']).any(leaves_its_place)) {
            return Err(parameter.fault("would make an empty segment, `.` or `..` in the path"));
        }
        path.extend(["/", &segment]);
    }
    path.extend(template.text.ends_with('/').then_some('/'));
    Ok(path)
}

fn in_path(parameter: &OperationParameter, value: &Json) -> Result<String, String> {
    let text = encode::inline(&parameter.name, value, parameter.style, escaped)?;
    let twice = decoded(&decoded(&text));
    if text.is_empty() || twice.contains('\0') {
        return Err("is part of the path, so it cannot be empty or hold a NUL".to_owned());
    }
    match parameter.slashes {
        None if twice.contains(['/', '\\']) => Err("is one segment of the path, so it cannot hold a slash".to_owned()),
        Some(Slashes::Segments) => Ok(text.replace("%2F", "/")),
        _ => Ok(text),
    }
}

fn url((parameter, value): ParameterValue<'_>) -> Result<Url, String> {
    let text = value.as_str().filter(|text| text.len() <= MAX_TARGET_BYTES);
    let url = text.and_then(|text| Url::parse(text).ok()).filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = url.ok_or_else(|| parameter.fault("must be a URL that starts with http:// or https://"))?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(parameter.fault("cannot hold a user or a password"));
    }
    url.set_fragment(None);
    Ok(url)
}

fn header((parameter, value): ParameterValue<'_>) -> Result<(HeaderName, HeaderValue), String> {
    let text = encode::inline(&parameter.name, value, parameter.style, str::to_owned);
    let text = text.map_err(|cause| parameter.fault(cause))?;
    let is_plain = text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) && text.trim() == text;
    let header = parameter.name.parse().ok().zip(text.parse().ok()).filter(|_| is_plain);
    header.ok_or_else(|| parameter.fault("is sent as a header, so it must be printable ASCII with no space at an end"))
}

impl Route {
    /// What is sent for a parameter. In a URL or a header, null means no value. Whatever else the agent gives is either
    /// sent or refused.
    fn value_of<'a>(
        &self,
        parameter: &'a OperationParameter,
        arguments: &'a Json,
        in_json: bool,
    ) -> Result<Option<&'a Json>, String> {
        let is_given = |value: &&Json| !is_null(value);
        if let Some(fixed) = &parameter.fixed {
            return Ok(Some(fixed).filter(is_given));
        }
        let default = parameter.default.as_ref().filter(is_given);
        let Some(value) = arguments.get(&parameter.argument) else { return Ok(default) };
        if is_null(value) {
            return match (null::is_admitted(&parameter.schema, &self.operation.definitions), parameter.is_in_body()) {
                (false, _) if default.is_some() => Ok(default),
                (_, false) => Ok(None),
                (true, true) if in_json => Ok(Some(value)),
                (_, true) => Err(parameter.fault(NOT_NULLABLE)),
            };
        }
        let is_multipart = self.operation.body.as_ref().is_some_and(|body| body.format == BodyFormat::Multipart);
        // There a list has a part for each item, and an object is a part in JSON.
        let is_in_parts =
            is_multipart && parameter.place == ParameterLocation::Body && parameter.style.0 == ParameterStyle::Form;
        let is_pair = parameter.place == ParameterLocation::Query || parameter.is_in_body();
        if in_json || !is_pair || (is_in_parts && *value != Json::Array(Vec::new())) {
            return Ok(Some(value));
        }
        let is_empty = |value: &Json| *value == Json::Array(Vec::new()) || *value == Json::Object(Vec::new());
        let is_empty_form = parameter.place == ParameterLocation::WholeBody && is_empty(value);
        if holds(value, &is_empty) && !is_empty_form {
            return Err(parameter.fault("has an empty list or object, which a URL or a form cannot hold: leave it out"));
        }
        if parameter.is_in_body() && parameter.style.0 != ParameterStyle::File && holds(value, &is_null) {
            return Err(parameter.fault(NOT_NULLABLE));
        }
        Ok(Some(value))
    }

    fn pairs<'a>(&self, given: impl Iterator<Item = ParameterValue<'a>>) -> Result<String, String> {
        let mut written = Vec::new();
        for (parameter, value) in given {
            let pairs = encode::pairs(&parameter.name, value, parameter.style);
            let is_spread = matches!(value, Json::Object(_)) && parameter.style == (ParameterStyle::Form, true);
            for (key, value) in pairs.map_err(|cause| parameter.fault(cause))? {
                if is_spread {
                    self.check_key(parameter, &key)?;
                }
                written.push(format!("{}={value}", escaped(&key)));
            }
        }
        Ok(written.join("&"))
    }

    /// Where an object's keys stand beside the parameters, one could pass for a parameter that was judged or fixed.
    fn check_key(&self, owner: &OperationParameter, key: &str) -> Result<(), String> {
        // PHP and Rails read `owner[]` as `owner`, and PHP reads `.` and a space as `_`.
        let stem = fold_case(key.split(['[', '\0']).next().unwrap_or(key).trim_start());
        let is_taken = |key: &String| {
            let is_beside = |other: &OperationParameter| other.place == owner.place && other.argument != owner.argument;
            let mut beside = self.operation.parameters.iter().filter(|other| is_beside(other));
            overrides_method(key)
                || self.reserved.contains(key)
                || beside.any(|other| fold_case(other.name.trim_end_matches("[]")) == *key)
        };
        match owner.fixed.is_none() && [stem.replace(['.', ' '], "_"), stem, fold_case(key)].iter().any(is_taken) {
            // Only its start is a parameter's name. The rest may be a secret, which must not be cut or escaped.
            true if excerpt(key) != key => Err(owner.fault("cannot have the key that starts as a parameter does")),
            true => Err(owner.fault(format_args!("cannot have the key `{key}`"))),
            false => Ok(()),
        }
    }

    /// The media type and the bytes, if there is a body to send.
    fn body(
        &self,
        body: &OperationBody,
        whole: Option<ParameterValue<'_>>,
        members: Vec<ParameterValue<'_>>,
    ) -> Result<Option<(String, Vec<u8>)>, String> {
        if whole.is_none() && members.is_empty() && !body.required {
            return Ok(None);
        }
        if let Some((parameter, value)) = whole.filter(|_| body.format != BodyFormat::Binary) {
            value.members().iter().try_for_each(|(key, _)| self.check_key(parameter, key))?;
        }
        let bytes = match (body.format, whole) {
            (BodyFormat::Multipart, _) => return parts(whole, &members).map(|parts| Some(parts.finish())),
            (BodyFormat::Json, Some((_, value))) => value.canonical().into(),
            (BodyFormat::Json, None) => {
                let members = members.into_iter().map(|(one, value)| (one.name.clone(), value.clone()));
                Json::Object(members.collect()).canonical().into()
            }
            (BodyFormat::Text, Some((one, value))) => encode::scalar(value).map_err(|cause| one.fault(cause))?.into(),
            (BodyFormat::Binary, Some((one, file))) => multipart::content_of(file).map_err(|cause| one.fault(cause))?,
            (_, Some(whole)) => self.pairs([whole].into_iter())?.into(),
            (_, None) => self.pairs(members.into_iter())?.into(),
        };
        Ok(Some((body.media_type.clone(), bytes)))
    }
}

fn parts(whole: Option<ParameterValue<'_>>, members: &[ParameterValue<'_>]) -> Result<MultipartBody, String> {
    let mut parts = MultipartBody::default();
    if let Some((parameter, value)) = whole {
        let Json::Object(members) = value else {
            return Err(parameter.fault("must be an object, with a key for each part"));
        };
        for (name, value) in members {
            parts.add(name, value, (ParameterStyle::Form, true), None).map_err(|cause| parameter.fault(cause))?;
        }
    }
    for (one, value) in members {
        parts.add(&one.name, value, one.style, one.media_type.as_deref()).map_err(|cause| one.fault(cause))?;
    }
    Ok(parts)
}
