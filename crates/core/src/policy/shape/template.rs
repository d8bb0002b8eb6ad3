//! Text with `{NAME}` in it.

/// No part may reach into the next, or `a/b` and `c` would pass for `a` and `b/c`.
pub(crate) fn fill(template: &str, part_named: impl Fn(&str) -> Result<String, String>) -> Result<String, String> {
    let mut pieces = template.split('{').peekable();
    let mut text = pieces.next().unwrap_or_default().to_owned();
    while let Some(piece) = pieces.next() {
        let (name, after) = piece.split_once('}').ok_or("the template has a `{` without `}`")?;
        let part = part_named(name)?;
        let start = text.len();
        text.extend([part.as_str(), after]);
        // Before `--`, a part that ends in `-` reaches into the next too.
        let ends_early = || text.get(start..).and_then(|added| added.find(after)) != Some(part.len());
        if pieces.peek().is_some() && !after.is_empty() && !part.starts_with('/') && ends_early() {
            return Err(format!("`{name}` may not hold `{after}`, or run into it"));
        }
    }
    Ok(text)
}
