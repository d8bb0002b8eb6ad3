//! `toolgate test`.

pub(super) mod output;
mod report;

use std::path::PathBuf;

use anyhow::{Context, ensure};
use output::{OutputLines, finish};
use report::TestReport;
use toolgate_workbench::Project;
use toolgate_workbench::mutate::mutate;
use toolgate_workbench::suite::Suite;
use toolgate_workbench::vector::FOLDER;

use super::progress::counting;
use super::{Exit, Options};

#[derive(clap::Args)]
pub struct TestArgs {
    /// Files or folders of vectors [default: test-vectors, beside the config]
    paths: Vec<PathBuf>,
    /// Only the cases whose name or file contains this text. May be repeated
    #[arg(long, value_name = "TEXT")]
    filter: Vec<String>,
    /// Drop or loosen each policy in turn, and fail if no vector notices
    #[arg(long)]
    mutate: bool,
    /// Fail if a policy decided no step
    #[arg(long)]
    require_coverage: bool,
    /// List the cases that pass too
    #[arg(long, short)]
    verbose: bool,
    #[arg(long, value_enum, default_value_t)]
    format: TestFormat,
    /// Also write a JUnit report to this file
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum TestFormat {
    #[default]
    Text,
    Json,
    Junit,
}

pub async fn run(args: TestArgs, options: &Options) -> anyhow::Result<Exit> {
    let mut project = Project::load(options.load()?)?;
    for path in &args.paths {
        ensure!(path.exists(), "there is no {}; to choose cases by name, use `--filter`", path.display());
    }
    let paths = if args.paths.is_empty() { vec![project.rulebook.config().base.join(FOLDER)] } else { args.paths };
    let mut suite = Suite::read(&paths, &project.rulebook)?;
    let written = suite.cases.len();
    suite.cases.retain(|(file, case)| {
        let matches = |text: &String| case.name.as_str().contains(text) || file.to_string_lossy().contains(text);
        args.filter.is_empty() || args.filter.iter().any(matches)
    });

    let (mut progress, total) = (counting("running cases"), suite.cases.len());
    let (cases, coverage) = suite.run(&project, move |done| progress(done, total));
    let failed = cases.iter().filter(|case| !case.passed).count();
    let places: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
    let lacks_coverage = args.require_coverage && !coverage.never_decided.is_empty();
    let error = match (written, cases.len()) {
        (0, _) => Some(format!("no test vectors were found in {}", places.join(", "))),
        (_, 0) => Some(format!("no test vector matches the filter, of {written}")),
        _ => lacks_coverage.then(|| "not every policy decided a step".to_owned()),
    };
    let mutation = (args.mutate && failed == 0 && !cases.is_empty()).then(|| {
        let mut progress = counting("mutating policies");
        mutate(&mut project, &suite, |done| progress(done, coverage.policies))
    });
    let ok = failed == 0 && error.is_none() && mutation.as_ref().is_none_or(|mutation| mutation.unnoticed.is_empty());
    let report = TestReport { ok, passed: cases.len() - failed, failed, error, cases, coverage, mutation };

    if let Some(file) = &args.junit {
        std::fs::write(file, report.junit().render(&options.redactor))
            .with_context(|| format!("cannot write {}", file.display()))?;
    }
    let lines = match args.format {
        TestFormat::Text => report.text(args.verbose),
        TestFormat::Json => OutputLines::json(&report),
        TestFormat::Junit => report.junit(),
    };
    finish(&lines, ok, &options.redactor)
}
