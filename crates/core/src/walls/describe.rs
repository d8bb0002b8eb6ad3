//! The walls in lines for a person.

use std::path::Path;

use super::{FileAccess, Walls};
use crate::text::visible;

/// A longer path pushes its cause to the right, and not those of the other lines.
const MAX_ALIGNED_CHARACTERS: usize = 56;

impl Walls {
    /// What can be read and written, with the cause of each line, and then the notes.
    pub fn describe(&self) -> String {
        let label = |access| match access {
            FileAccess::Hidden => "hidden",
            FileAccess::Read => "read",
            FileAccess::Write => "write",
        };
        let mut rows: Vec<(&Path, &str, &str)> = Vec::new();
        rows.extend(self.walls.iter().map(|wall| (&*wall.path, label(wall.access), &*wall.cause)));
        rows.extend(self.absent_protected.iter().map(|absent| (&*absent.path, "absent", &*absent.cause)));
        rows.sort();
        let rows =
            rows.into_iter().map(|(path, label, cause)| [label.into(), path.display().to_string(), cause.into()]);
        let mut text = "Files (the deepest line decides, and what is absent cannot be created):\n".to_owned();
        text += &table(rows.collect());
        text += "  No other file of this machine is there. /tmp, /run, /proc and /dev are the sandbox's own.\n";
        if !self.notes.is_empty() {
            text += "\nNotes:\n";
            text.extend(self.notes.iter().map(|note| format!("  {}\n", visible(note))));
        }
        text
    }
}

/// Indented lines of a label, a subject and a cause. Names on the disk are an agent's text, so all is made visible.
pub(super) fn table(rows: Vec<[String; 3]>) -> String {
    let rows: Vec<_> = rows.into_iter().map(|row| row.map(|cell| visible(&cell).into_owned())).collect();
    let widths = rows.iter().map(|[_, subject, _]| subject.chars().count());
    let width = widths.filter(|width| *width <= MAX_ALIGNED_CHARACTERS).max().unwrap_or(0);
    rows.iter().map(|[label, subject, cause]| format!("  {label:<6}  {subject:<width$}  {cause}\n")).collect()
}
