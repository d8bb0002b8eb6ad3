//! `toolgate fmt`.

use std::path::{Path, PathBuf};

use serde::Serialize;
use toolgate_core::config::FileError;
use toolgate_core::policy::{FileErrors, SourceFile};
use toolgate_workbench::format::format_policies;

use super::test::output::{OutputLines, finish};
use super::{Exit, Format, Options, replace_file};

#[derive(clap::Args)]
pub struct FmtArgs {
    /// `.cedar` files, or folders of them [default: the config's policies, and `invariants` beside the config]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Write nothing, and exit with 1 if a file would change
    #[arg(long)]
    check: bool,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

/// What `toolgate fmt` reports.
#[derive(Default, Serialize)]
struct FmtReport {
    files: usize,
    /// The files that were written, or with `--check` would be.
    changed: Vec<PathBuf>,
    notes: Vec<FileError>,
}

pub fn run(args: FmtArgs, options: &Options) -> anyhow::Result<Exit> {
    let files = files_at(&args.paths, options)?;
    let (mut report, mut faults) = (FmtReport { files: files.len(), ..FmtReport::default() }, Vec::new());
    for file in &files {
        match format_policies(file) {
            Ok(formatted) => {
                report.notes.extend(formatted.notes);
                if formatted.text != file.text {
                    if !args.check {
                        replace_file(&file.path, &formatted.text)?;
                    }
                    report.changed.push(file.path.clone());
                }
            }
            Err(errors) => faults.extend(errors.0),
        }
    }
    let lines = match args.format {
        Format::Json => OutputLines::json(&report),
        Format::Text => as_text(&report, args.check),
    };
    let exit = finish(&lines, !args.check || report.changed.is_empty(), &options.redactor);
    if faults.is_empty() { exit } else { Err(FileErrors(faults).into()) }
}

fn files_at(paths: &[PathBuf], options: &Options) -> anyhow::Result<Vec<SourceFile>> {
    let read = |path: &Path| SourceFile::read_all(path, &["cedar"]);
    if paths.is_empty() {
        let config = options.load()?;
        let files = [read(&config.policies_dir())?, read(&config.base.join("invariants"))?].concat();
        anyhow::ensure!(!files.is_empty(), "there is no `.cedar` file in {}", config.policies_dir().display());
        return Ok(files);
    }
    let mut files = Vec::new();
    for path in paths {
        let found = read(path)?;
        anyhow::ensure!(!found.is_empty(), "there is no `.cedar` file at {}", path.display());
        files.extend(found);
    }
    // A file that is named by itself has no path below a folder.
    for file in files.iter_mut().filter(|file| file.name.is_empty()) {
        file.name = file.path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    }
    Ok(files)
}

fn as_text(report: &FmtReport, is_check: bool) -> OutputLines {
    let mut lines = OutputLines::default();
    for note in &report.notes {
        lines.add(format!("note: {note}"));
    }
    for file in &report.changed {
        lines.add(format!("{} {}", if is_check { "not formatted:" } else { "formatted" }, file.display()));
    }
    let (changed, files) = (report.changed.len(), report.files);
    lines.add(match is_check {
        true if changed > 0 => format!("{changed} of {files} files would change. Run `toolgate fmt`."),
        true => format!("0 of {files} files would change."),
        false => format!("{changed} of {files} files changed."),
    });
    lines
}
