//! The report as one page that loads nothing and runs no script.

use std::fmt::Write;

use serde_json::Value;
use toolgate_core::text::visible;

use super::chart::{self, grouped};
use super::{Report, Table, cell_text};

const OPEN_ROWS: usize = 12;
const MAX_ROWS: usize = 500;

impl Report {
    pub fn to_html(&self) -> String {
        let mut page = format!(
            "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
             <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
             <title>toolgate fleet report</title>\n<style>\n{}</style>\n<main>\n<h1>Fleet report</h1>\n<p class=\"quiet\">{}</p>\n",
            include_str!("page.css"),
            escape(&self.heading())
        );
        page += "<dl class=\"totals\">\n";
        for (class, name, count) in chart::parts(&self.totals) {
            let share = 100.0 * count as f64 / self.totals.calls.max(1) as f64;
            let _ = writeln!(
                page,
                "<div><dt><i class=\"{class}\"></i>{name}</dt><dd>{} <small>{share:.1}%</small></dd></div>",
                grouped(count)
            );
        }
        page += "</dl>\n";
        page.extend(self.notes.iter().map(|note| format!("<p class=\"note\">{}</p>\n", escape(note))));
        if self.totals.calls > 0 {
            let (trend, agents) = (chart::trend(&self.trend, self.step), chart::bars(&self.agents));
            let _ = writeln!(page, "<div class=\"charts\">\n{trend}{agents}</div>");
        }
        page.extend(self.tables.iter().filter(|table| table.name != "trend").map(section));
        page + "</main>\n</html>\n"
    }
}

fn section(table: &Table) -> String {
    let Table { name, title, rows, .. } = table;
    let mut html = format!("<section id=\"{name}\">\n<h2>{title} <small>{}</small></h2>\n", grouped(rows.len() as u64));
    if rows.is_empty() {
        return html + "<p class=\"quiet\">None.</p>\n</section>\n";
    }
    let shown = rows.len().min(MAX_ROWS);
    let is_number = |column: usize| rows.iter().any(|row| row.get(column).is_some_and(Value::is_number));
    // The message repeats the rest of its row.
    let columns = table.columns.iter().enumerate().filter(|(_, name)| **name != "message");
    let columns: Vec<_> = columns.map(|(at, name)| (at, *name, if is_number(at) { "number" } else { *name })).collect();
    html += "<div class=\"scroll\" tabindex=\"0\"><table>\n<thead><tr>";
    html.extend(
        columns.iter().map(|(_, name, class)| format!("<th class=\"{class}\">{}</th>", name.replace('_', " "))),
    );
    html += "</tr></thead>\n<tbody>\n";
    for (position, row) in rows.iter().take(shown).enumerate() {
        html += if position < OPEN_ROWS { "<tr>" } else { "<tr class=\"more\">" };
        for (cell, class) in columns.iter().filter_map(|(at, _, class)| Some((row.get(*at)?, class))) {
            let text = cell.as_u64().map_or_else(|| escape(&cell_text(cell)), grouped);
            let _ = write!(html, "<td class=\"{class}{}\">{text}</td>", if *cell == 0 { " quiet" } else { "" });
        }
        html += "</tr>\n";
    }
    html += "</tbody></table></div>\n";
    if shown > OPEN_ROWS {
        let _ = writeln!(html, "<label><input type=\"checkbox\"> Show {} more</label>", shown - OPEN_ROWS);
    }
    if rows.len() > shown {
        let _ = writeln!(
            html,
            "<p class=\"quiet\">Another {} rows are in the JSON and CSV formats.</p>",
            rows.len() - shown
        );
    }
    html + "</section>\n"
}

pub(super) fn escape(text: &str) -> String {
    visible(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
