//! Paths as text.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

/// The longest path, and the longest id of any other resource.
pub(crate) const MAX_ID_BYTES: usize = 4096;

const MAX_DEPTH: usize = 128;

/// An attribute of a `Path` that a policy can read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PathAttribute {
    Path,
    Name,
    Extension,
}

impl PathAttribute {
    pub const ALL: [Self; 3] = [Self::Path, Self::Name, Self::Extension];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|attribute| attribute.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Path => "path",
            Self::Name => "name",
            Self::Extension => "extension",
        }
    }

    /// Its value for a path.
    pub fn of(self, path: &str) -> Cow<'_, str> {
        let text = self.text_in(path);
        if self == Self::Extension { text.to_lowercase().into() } else { text.into() }
    }

    /// The end of a path that its value comes from.
    pub(crate) fn text_in(self, path: &str) -> &str {
        let name = path.rsplit('/').next().unwrap_or_default();
        match self {
            Self::Path => path,
            Self::Name => name,
            Self::Extension => name.rsplit_once('.').filter(|(stem, _)| !stem.is_empty()).unwrap_or_default().1,
        }
    }
}

/// The absolute form, without `.`, `..`, doubled slashes or a slash at the end. `base` stands for `~` too.
pub fn absolute(path: &str, base: Option<&str>) -> Result<String, String> {
    if path.is_empty() || path.len() > MAX_ID_BYTES || path.contains('\0') {
        return Err(format!("a path must have 1 to {MAX_ID_BYTES} bytes, and no NUL"));
    }
    // To a server on Windows these would be steps up.
    if path.contains('\\') && path.split('/').any(|name| name.contains('\\') && has_dot_segment(name)) {
        return Err("a path may not hold `..` or `.` next to a backslash".to_owned());
    }
    let (start, rest) = match (path.strip_prefix('~'), base) {
        _ if path.starts_with('/') => ("", path),
        (_, None) => return Err("give an absolute path".to_owned()),
        (Some(rest), Some(base)) if rest.is_empty() || rest.starts_with('/') => (base, rest),
        (Some(_), Some(_)) => return Err("a path may not start with `~name`".to_owned()),
        (None, Some(base)) => (base, path),
    };
    let normal = without_dots(&format!("{start}/{rest}"));
    if normal.matches('/').count() > MAX_DEPTH {
        return Err(format!("a path may be at most {MAX_DEPTH} folders deep"));
    }
    Ok(normal)
}

pub(crate) fn is_normal(path: &str) -> bool {
    absolute(path, None).is_ok_and(|normal| normal == path)
}

pub fn join(folder: &str, name: &str) -> String {
    [folder.trim_end_matches('/'), "/", name].concat()
}

/// The rest of a normal path that is below the folder.
pub fn below<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    path.strip_prefix(folder.trim_end_matches('/'))?.strip_prefix('/').filter(|rest| !rest.is_empty())
}

/// What a server makes of any path from the root, however long or odd, when it does not ask the disk.
pub(crate) fn without_dots(path: &str) -> String {
    let mut normal = String::with_capacity(path.len());
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." => normal.truncate(normal.rfind('/').unwrap_or(0)),
            name => normal.extend(["/", name]),
        }
    }
    if normal.is_empty() { "/".to_owned() } else { normal }
}

/// The path that a program started in `folder` would open, with its `..` left in.
pub(crate) fn as_a_program_reads(path: &str, folder: &str) -> Option<String> {
    match path.strip_prefix('~') {
        Some(rest) if rest.is_empty() || rest.starts_with('/') => {
            Some(format!("{}{rest}", std::env::home_dir()?.to_str()?))
        }
        _ if path.starts_with('/') => Some(path.to_owned()),
        _ => Some(format!("{folder}/{path}")),
    }
}

/// The path in a `file:` URI.
pub fn of_file_uri(uri: &str) -> Option<String> {
    let start = uri.trim_start_matches(|character| character <= ' ').get(..5);
    let url = start.filter(|scheme| scheme.eq_ignore_ascii_case("file:")).and_then(|_| url::Url::parse(uri).ok())?;
    Some(without_dots(&percent_encoding::percent_decode_str(url.path()).decode_utf8_lossy()))
}

/// The folders above a normal path, the nearest first.
pub fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(path), |path| match path.rsplit_once('/')? {
        ("", "") => None,
        ("", _) => Some("/"),
        (folder, _) => Some(folder),
    })
    .skip(1)
}

pub fn has_dot_segment(text: &str) -> bool {
    text.split(['/', '\\']).any(|segment| matches!(segment, "." | ".."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_gives_the_one_absolute_form() {
        let cases = [
            ("/a//b/./c/../", "/a/b"),
            ("/../../etc", "/etc"),
            ("/", "/"),
            ("b/../c", "/root/c"),
            ("~/b", "/root/b"),
            ("../..", "/"),
        ];
        for (path, normal) in cases {
            assert_eq!(absolute(path, Some("/root")).unwrap(), normal);
        }
    }

    #[test]
    fn what_a_server_could_read_otherwise_is_refused() {
        for path in ["", "a", "~/a", "/a\0/b", "/ok/..\\secret", "/ok/a\\..\\..\\secret"] {
            assert!(absolute(path, None).is_err(), "{path}");
        }
    }

    #[test]
    fn ancestors_end_at_the_root() {
        assert_eq!(ancestors("/a/b/c").collect::<Vec<_>>(), ["/a/b", "/a", "/"]);
        assert_eq!(ancestors("/").count(), 0);
    }
}
