//! `toolgate check`.

use std::collections::HashMap;

use serde_json::json;
use toolgate_core::config::FileError;
use toolgate_core::config::yaml::read_text;
use toolgate_workbench::check::{CheckFinding, Severity, check};

use super::serve::dry_run::{DryRun, dry_run};
use super::test::output::{OutputLines, finish};
use super::{Exit, Format, Options};

#[derive(clap::Args)]
pub struct CheckArgs {
    /// Exit with 1 for warnings too
    #[arg(long)]
    strict: bool,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub fn run(args: CheckArgs, options: &Options) -> anyhow::Result<Exit> {
    let file = options.config_file();
    anyhow::ensure!(file.exists(), "there is no {}: run `toolgate init`, or give `--config FILE`", file.display());
    let (mut findings, unchecked) = match options.load() {
        Ok(config) => {
            let DryRun { faults, unchecked } = dry_run(&config)?;
            let refusals = faults.into_iter().map(|fault| CheckFinding::invalid(FileError::new(&file, fault)));
            (refusals.chain(check(config)).collect(), unchecked)
        }
        Err(error) => (vec![CheckFinding::invalid(error.downcast()?)], Vec::new()),
    };
    let here = std::env::current_dir()?;
    for CheckFinding { fault, .. } in &mut findings {
        fault.file = fault.file.strip_prefix(&here).unwrap_or(&fault.file).to_owned();
    }
    let errors = findings.iter().filter(|finding| finding.severity == Severity::Error).count();
    let warnings = findings.len() - errors;
    let ok = errors == 0 && !(args.strict && warnings > 0);
    let report = match args.format {
        Format::Json => OutputLines::json(
            &json!({ "ok": ok, "errors": errors, "warnings": warnings, "findings": findings, "unchecked": unchecked }),
        ),
        Format::Text => {
            let (mut lines, mut texts) = (OutputLines::default(), HashMap::new());
            for CheckFinding { severity, fault, .. } in &findings {
                let place = FileError { help: None, ..fault.clone() };
                lines.add(format!("{}: {place}", if *severity == Severity::Error { "error" } else { "warning" }));
                // The config is never quoted, since a secret may be written in it.
                if fault.file.extension().is_some_and(|extension| extension == "cedar" || extension == "cedarschema") {
                    let text = texts.entry(&fault.file).or_insert_with(|| read_text(&fault.file).unwrap_or_default());
                    quote(&mut lines, fault, text);
                }
                fault.help.iter().for_each(|help| lines.add(format!("  help: {help}")));
                lines.add("");
            }
            for cause in &unchecked {
                lines.add(format!("not checked on this machine: {cause}"));
            }
            let counts = format!("errors: {errors}, warnings: {warnings}");
            lines.add(if findings.is_empty() { "ok: no findings" } else { &counts });
            lines
        }
    };
    finish(&report, ok, &options.redactor)
}

/// The line at fault, with the part underlined.
fn quote(lines: &mut OutputLines, fault: &FileError, text: &str) {
    let Some((number, column)) = fault.line.zip(fault.column) else { return };
    let Some(line) = text.lines().nth((number as usize).saturating_sub(1)) else { return };
    let skipped = (column as usize).saturating_sub(81);
    let line: String = line.replace('\t', " ").chars().skip(skipped).take(200).collect();
    let before: String = line.chars().take((column as usize).saturating_sub(1 + skipped)).collect();
    let length = (fault.length.unwrap_or(1) as usize).min(line.chars().count() - before.chars().count()).max(1);
    let indent = toolgate_core::text::visible(&before).chars().count();
    lines.add(format!("{number:>5} | {line}"));
    lines.add(format!("      | {}{}", " ".repeat(indent), "^".repeat(length)));
}
