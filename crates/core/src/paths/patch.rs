//! The files in a patch of the kind that Codex applies.

/// The files that a Codex patch writes, reads and deletes.
#[derive(Debug, Default, PartialEq)]
pub struct Patch {
    pub writes: Vec<String>,
    pub reads: Vec<String>,
    pub deletes: Vec<String>,
}

impl Patch {
    /// Codex trims a line before it looks for a header, so an indented one counts too.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut patch = Self::default();
        let headers = text.lines().filter_map(|line| line.trim().strip_prefix("*** ")?.split_once(": "));
        for (header, path) in headers {
            let lists = match header {
                "Add File" | "Move to" => vec![&mut patch.writes],
                "Update File" => vec![&mut patch.writes, &mut patch.reads],
                "Delete File" => vec![&mut patch.deletes],
                _ => return Err("the patch has a header that is not known".to_owned()),
            };
            for list in lists {
                list.push(path.to_owned());
                list.extend((path.trim() != path).then(|| path.trim().to_owned()));
            }
        }
        if patch == Self::default() { Err("the patch names no file".to_owned()) } else { Ok(patch) }
    }
}
