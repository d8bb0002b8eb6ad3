//! The results of `toolgate test`, in each format.

use serde::Serialize;
use toolgate_workbench::mutate::MutationReport;
use toolgate_workbench::suite::{CaseResult, Coverage};

use super::output::OutputLines;

/// The result of `toolgate test`.
#[derive(Serialize)]
pub struct TestReport {
    pub ok: bool,
    pub passed: usize,
    pub failed: usize,
    /// Why the suite fails as a whole.
    pub error: Option<String>,
    pub cases: Vec<CaseResult>,
    pub coverage: Coverage,
    pub mutation: Option<MutationReport>,
}

impl TestReport {
    pub fn text(&self, verbose: bool) -> OutputLines {
        let mut lines = OutputLines::default();
        for CaseResult { name, file, line, failure, note, .. } in &self.cases {
            match (failure, note) {
                (Some(failure), _) => {
                    lines.add(format!("FAIL {name} ({file}:{})", failure.line.unwrap_or(1)));
                    lines.add(format!("  {failure}"));
                    failure.message.iter().for_each(|message| lines.add(format!("  {message}")));
                }
                (None, Some(note)) => lines.add(format!("note {name} ({file}:{}): {note}", line.unwrap_or(1))),
                (None, None) if verbose => lines.add(format!("ok   {name}")),
                (None, None) => {}
            }
        }
        let Coverage { policies, never_decided } = &self.coverage;
        if !self.cases.is_empty() {
            never_decided.iter().for_each(|rule| lines.add(format!("never decided a case: {rule}")));
            let (passed, failed, covered) = (self.passed, self.failed, policies - never_decided.len());
            lines.add(format!("{passed} passed, {failed} failed; {covered} of {policies} policies decided a case"));
        }
        if let Some(MutationReport { tried, unnoticed }) = &self.mutation {
            unnoticed.iter().for_each(|it| lines.add(format!("UNNOTICED {}: {}", it.cited, it.change)));
            lines.add(format!("the vectors noticed {} of {tried} changes to the policies", tried - unnoticed.len()));
        }
        self.error.iter().for_each(|error| lines.add(format!("FAIL {error}")));
        lines
    }

    /// Whatever makes the command fail is a failed test case, so that CI shows it.
    pub fn junit(&self) -> OutputLines {
        let cases = self.cases.iter().map(|case| {
            let failure = case.failure.as_ref().map(|it| (it.to_string(), it.message.clone().unwrap_or_default()));
            (case.file.as_str(), case.name.clone(), case.line.unwrap_or(1), failure)
        });
        let changes = self.mutation.iter().flat_map(|mutation| &mutation.unnoticed).map(|it| {
            let failure = ("no vector noticed this change".to_owned(), String::new());
            (it.cited.file.as_str(), format!("{}: {}", it.cited.policy, it.change), it.cited.line as u64, Some(failure))
        });
        let errors = self.error.iter().cloned();
        let whole = errors.map(|error| ("toolgate.yaml", "the suite".to_owned(), 1, Some((error, String::new()))));
        let all: Vec<_> = cases.chain(changes).chain(whole).collect();
        let counts = format!(r#"tests="{}" failures="{}" errors="0""#, all.len(), all.len() - self.passed);
        let mut lines = OutputLines::default();
        lines.add(r#"<?xml version="1.0" encoding="UTF-8"?>"#);
        lines.add(format!(r#"<testsuites {counts}><testsuite name="toolgate" {counts}>"#));
        for (file, name, line, failure) in all {
            let (file, name) = (xml(file), xml(&name));
            let failure =
                failure.map(|(what, why)| format!(r#"<failure message="{}">{}</failure>"#, xml(&what), xml(&why)));
            let failure = failure.unwrap_or_default();
            lines.add(format!(
                r#"  <testcase classname="{file}" name="{name}" file="{file}" line="{line}">{failure}</testcase>"#
            ));
        }
        lines.add("</testsuite></testsuites>");
        lines
    }
}

/// `OutputLines` shows the control characters, which XML cannot hold either.
fn xml(text: &str) -> String {
    let escaped = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;");
    escaped.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
