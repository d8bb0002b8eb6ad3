//! One table as CSV, by RFC 4180.

use serde_json::Value;
use toolgate_core::text::visible;

use super::{Table, cell_text};

impl Table {
    pub fn to_csv(&self) -> String {
        let rows = self.rows.iter().map(|row| row.iter().map(field).collect::<Vec<_>>().join(","));
        std::iter::once(self.columns.join(",")).chain(rows).map(|line| line + "\r\n").collect()
    }
}

fn field(cell: &Value) -> String {
    if matches!(cell, Value::Number(_) | Value::Null) {
        return cell_text(cell);
    }
    // A spreadsheet takes these for the start of a formula, also after a `;` where that is its separator.
    let defused = |part: &str| {
        let is_formula = part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
        format!("{}{part}", if is_formula { "'" } else { "" })
    };
    let text = visible(&cell_text(cell)).split(';').map(defused).collect::<Vec<_>>().join(";");
    if text.contains([',', '"', ';']) { format!("\"{}\"", text.replace('"', "\"\"")) } else { text }
}
