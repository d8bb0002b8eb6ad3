//! The report as one page that loads nothing and runs no script.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use serde_json::Value;
use toolgate_core::text::visible;

use super::chart::{self, grouped, percent};
use super::{Report, Table, cell_text};

const OPEN_ROWS: usize = 12;
const MAX_ROWS: usize = 500;

impl Report {
    pub fn to_html(&self) -> String {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "toolgate fleet report" }
                style { (PreEscaped(include_str!("page.css"))) }
                main {
                    h1 { "Fleet report" }
                    p.quiet { (visible(&self.heading())) }
                    dl.totals {
                        @for (class, name, count) in chart::parts(&self.totals) {
                            div {
                                dt { i class=(class) {} (name) }
                                dd { (grouped(count)) " " small { (percent(count, self.totals.calls)) } }
                            }
                        }
                    }
                    @for note in &self.notes { p.note { (visible(note)) } }
                    @if self.totals.calls > 0 {
                        div.charts { (chart::trend(&self.trend, self.step)) (chart::bars(&self.agents)) }
                    }
                    @for table in self.tables.iter().filter(|table| table.name != "trend") { (section(table)) }
                }
            }
        };
        page.into_string() + "\n"
    }
}

fn section(Table { name, title, columns, rows }: &Table) -> Markup {
    let shown = rows.len().min(MAX_ROWS);
    let is_number = |column: usize| rows.iter().any(|row| row.get(column).is_some_and(Value::is_number));
    // The message repeats the rest of its row.
    let columns = columns.iter().enumerate().filter(|(_, name)| **name != "message");
    let columns: Vec<_> = columns.map(|(at, name)| (at, *name, if is_number(at) { "number" } else { *name })).collect();
    let text = |cell: &Value| cell.as_u64().map_or_else(|| visible(&cell_text(cell)).into_owned(), grouped);
    html! {
        section id=(name) {
            h2 { (title) " " small { (grouped(rows.len() as u64)) } }
            @if rows.is_empty() {
                p.quiet { "None." }
            } @else {
                div.scroll tabindex="0" { table {
                    thead { tr { @for (_, name, class) in &columns { th class=(class) { (name.replace('_', " ")) } } } }
                    tbody { @for (position, row) in rows.iter().take(shown).enumerate() {
                        tr class=[(position >= OPEN_ROWS).then_some("more")] {
                            @for (at, _, class) in &columns { @if let Some(cell) = row.get(*at) {
                                td class={ (class) @if *cell == 0 { " quiet" } } { (text(cell)) }
                            } }
                        }
                    } }
                } }
            }
            @if shown > OPEN_ROWS { label { input type="checkbox"; " Show " (shown - OPEN_ROWS) " more" } }
            @if rows.len() > shown {
                p.quiet { "Another " (rows.len() - shown) " rows are in the JSON and CSV formats." }
            }
        }
    }
}
