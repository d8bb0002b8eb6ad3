//! What a call touches.

use super::host::{self, HostAddress};
use crate::catalog::quoted;
use crate::cedar::Value;
use crate::paths::PortablePath;
use crate::paths::path::{self, PathAttribute};
use crate::sql::{SqlAccess, SqlObjectKind};

/// Something that a call touches, such as a path or a host. Its id goes into every record of the call.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Resource {
    id: String,
    kind: ResourceKind,
}

/// A resource's entity type, with the facts that this type has.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum ResourceKind {
    Server,
    Path { recursive: bool },
    Host { scheme: String, port: u16, private: bool },
    Uri,
    Prompt,
    Sql { kind: SqlObjectKind, access: SqlAccess },
    Own { type_name: String, parent: Option<(String, String)> },
}

impl Resource {
    pub fn server(name: &str) -> Self {
        Self { id: name.to_owned(), kind: ResourceKind::Server }
    }

    /// The path must be absolute and normal.
    pub fn path(path: String, recursive: bool) -> Self {
        Self { id: path, kind: ResourceKind::Path { recursive } }
    }

    pub(super) fn host(HostAddress { name, scheme, port, private, .. }: HostAddress) -> Self {
        Self { id: name, kind: ResourceKind::Host { scheme, port, private } }
    }

    pub fn uri(uri: &str) -> Result<Self, String> {
        Ok(Self { id: normal_uri(uri)?, kind: ResourceKind::Uri })
    }

    pub fn prompt(name: &str) -> Self {
        Self { id: name.to_owned(), kind: ResourceKind::Prompt }
    }

    /// One use of a schema, table, column or function by a query.
    pub fn sql(kind: SqlObjectKind, id: String, access: SqlAccess) -> Self {
        Self { id, kind: ResourceKind::Sql { kind, access } }
    }

    /// One of the user's own types, with the type and id of its parent.
    pub fn own(type_name: &str, id: String, parent: Option<(String, String)>) -> Self {
        match type_name {
            "Uri" => Self { id, kind: ResourceKind::Uri },
            "Prompt" => Self { id, kind: ResourceKind::Prompt },
            _ => Self { id, kind: ResourceKind::Own { type_name: type_name.to_owned(), parent } },
        }
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn type_name(&self) -> &str {
        match &self.kind {
            ResourceKind::Server => "Server",
            ResourceKind::Path { .. } => "Path",
            ResourceKind::Host { .. } => "Host",
            ResourceKind::Uri => "Uri",
            ResourceKind::Prompt => "Prompt",
            ResourceKind::Sql { kind, .. } => kind.type_name(),
            ResourceKind::Own { type_name, .. } => type_name,
        }
    }

    pub fn as_path(&self) -> Option<&str> {
        matches!(self.kind, ResourceKind::Path { .. }).then_some(&self.id)
    }

    pub fn as_sql(&self) -> Option<(SqlObjectKind, SqlAccess)> {
        if let ResourceKind::Sql { kind, access } = self.kind { Some((kind, access)) } else { None }
    }

    pub(crate) fn port(&self) -> Option<u16> {
        if let ResourceKind::Host { port, .. } = self.kind { Some(port) } else { None }
    }

    /// The path, if it stands for all that is below it.
    pub(crate) fn as_folder(&self) -> Option<&str> {
        matches!(self.kind, ResourceKind::Path { recursive: true }).then_some(&self.id)
    }

    /// The type and id of everything that its id alone puts it in.
    pub fn parents(&self) -> Box<dyn Iterator<Item = (&str, &str)> + '_> {
        match &self.kind {
            ResourceKind::Path { .. } => Box::new(path::ancestors(&self.id).map(|folder| ("Path", folder))),
            ResourceKind::Host { .. } => Box::new(host::domains_above(&self.id).map(|domain| ("Host", domain))),
            ResourceKind::Sql { kind, .. } => Box::new(kind.parents_of(&self.id).map(|(it, id)| (it.type_name(), id))),
            ResourceKind::Own { parent: Some((type_name, id)), .. } => {
                let domains = (type_name == "Host").then(|| host::domains_above(id)).into_iter().flatten();
                Box::new([id.as_str()].into_iter().chain(domains).map(|id| (type_name.as_str(), id)))
            }
            _ => Box::new(std::iter::empty()),
        }
    }

    pub fn attributes(&self) -> Vec<(&'static str, Value)> {
        let id = self.id.as_str();
        match &self.kind {
            ResourceKind::Path { .. } => PathAttribute::ALL.map(|it| (it.name(), (*it.of(id)).into())).into(),
            ResourceKind::Host { scheme, port, private } => vec![
                ("name", id.into()),
                ("scheme", scheme.as_str().into()),
                ("port", i64::from(*port).into()),
                ("private", (*private).into()),
            ],
            ResourceKind::Uri => vec![("uri", id.into()), ("scheme", id.split_once(':').unwrap_or_default().0.into())],
            ResourceKind::Prompt => vec![("name", id.into())],
            ResourceKind::Server | ResourceKind::Sql { .. } | ResourceKind::Own { .. } => Vec::new(),
        }
    }
}

impl std::fmt::Display for Resource {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}::{}", self.type_name(), quoted(&self.id))
    }
}

/// The one id under which calls are judged that a policy's id can have meant.
pub(crate) fn normal_id(type_name: &str, id: &str) -> Result<String, String> {
    match type_name {
        "Path" if id.ends_with("/*") || id.ends_with("/**") => {
            Err("a path is no pattern: `resource in` a folder covers all below it".to_owned())
        }
        "Path" => match PortablePath::parse(id) {
            Some(portable) => portable.normal_id(),
            None if id.starts_with('/') => path::absolute(id, None),
            None => Err("a path in a policy must be absolute, or start with `./` or `~/`".to_owned()),
        },
        "Host" if id.contains('*') => {
            Err("a host is no pattern: `resource in` a domain covers all below it".to_owned())
        }
        "Host" => host::normal_name(id),
        "Uri" => normal_uri(id),
        _ => Ok(id.to_owned()),
    }
}

/// Lower-cases the scheme, and gives the escapes their normal form.
fn normal_uri(uri: &str) -> Result<String, String> {
    let normal = normal_escapes(uri)?;
    Ok(match normal.split_once(':') {
        Some((scheme, rest)) => format!("{}:{rest}", scheme.to_ascii_lowercase()),
        None => normal,
    })
}

/// Decodes what needed no escape. How a server resolves `..` cannot be known, so it is refused.
pub(super) fn normal_escapes(uri: &str) -> Result<String, String> {
    let mut parts = uri.split('%');
    let mut normal = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let escape =
            part.split_at_checked(2).filter(|(digits, _)| digits.bytes().all(|digit| digit.is_ascii_hexdigit()));
        match escape.and_then(|(digits, rest)| Some((u8::from_str_radix(digits, 16).ok()?, rest))) {
            Some((byte, rest)) if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) => {
                normal.extend([char::from(byte)].into_iter().chain(rest.chars()))
            }
            Some((byte, rest)) => normal += &format!("%{byte:02X}{rest}"),
            None => normal += &format!("%{part}"),
        }
    }
    let decoded = percent_encoding::percent_decode_str(&normal).decode_utf8_lossy();
    // Decoding `%%34%31` leaves `%41`, an escape that the server is not sent.
    if decoded != percent_encoding::percent_decode_str(uri).decode_utf8_lossy() {
        return Err("a `%` in a URI that starts no escape must be written `%25`".to_owned());
    }
    let before_query = normal.split(['?', '#']).next().unwrap_or_default();
    if path::has_dot_segment(&percent_encoding::percent_decode_str(before_query).decode_utf8_lossy())
        || uri.trim() != uri
        || decoded.contains(char::is_control)
    {
        let message = "a URI may hold no `.` or `..` segment, no control character, and no space at either end";
        return Err(message.to_owned());
    }
    Ok(normal)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_uri_has_one_spelling_and_cannot_climb() {
        assert_eq!(normal_uri("NOTE:///%70rivate/a%2fb%20c%").unwrap(), "note:///private/a%2Fb%20c%");
        for climbing in
            ["note:///team/../private", "note:///team/%2e%2E/private", "note:///team/..%2Fprivate", "note:///a/.\t./b"]
        {
            assert!(normal_uri(climbing).is_err(), "{climbing}");
        }
    }

    #[test]
    fn decoding_cannot_make_a_new_escape() {
        for uri in ["note:///a%%32%30b", "note:///a%2%30b"] {
            assert!(normal_uri(uri).is_err(), "{uri}");
        }
    }
}
