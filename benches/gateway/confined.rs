//! What `toolgate run` adds to starting a command, and to a build.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::project::toolgate;
use crate::quantile;

const START_ROUNDS: usize = 21;
const BUILD_ROUNDS: usize = 5;
const SOURCE_FILES: usize = 400;

/// A workspace beside a home folder of its own.
struct BenchWorkspace {
    _top: tempfile::TempDir,
    home: PathBuf,
    folder: PathBuf,
}

impl BenchWorkspace {
    fn new() -> Result<Self> {
        let top = tempfile::tempdir()?;
        let [home, folder] = ["home", "workspace"].map(|name| top.path().join(name));
        [&home, &folder].into_iter().try_for_each(fs::create_dir)?;
        let workspace = Self { _top: top, home, folder };
        workspace.seconds(false, &["git", "init", "--quiet"])?;
        Ok(workspace)
    }

    fn seconds(&self, is_confined: bool, command: &[&str]) -> Result<f64> {
        // Without `taskset`, so that both sides have both cores.
        let binary = toolgate(&self.folder).get_args().last().context("no binary")?.to_owned();
        let mut run = Command::new(if is_confined { binary } else { "env".into() });
        run.args(if is_confined { &["run", "--allow-writes", "--"][..] } else { &[] }).args(command);
        run.current_dir(&self.folder).env_clear().env("HOME", &self.home).env("PATH", "/usr/bin:/bin");
        let start = Instant::now();
        let output = run.output()?;
        ensure!(output.status.success(), "{command:?} failed: {output:?}");
        Ok(start.elapsed().as_secs_f64())
    }
}

pub fn start() -> Result<()> {
    println!(
        "  {:<28}{:>10}{:>11}{:>14}   (target: under 300 ms)",
        "workspace", "first ms", "median ms", "times `find`"
    );
    for (folders, files_in_each) in [(1, 10), (1_000, 100), (10_000, 10)] {
        let workspace = BenchWorkspace::new()?;
        for number in 0..folders {
            fill(&workspace.folder.join(format!("package-{}/src/part-{number}", number / 30)), files_in_each)?;
        }
        Command::new("sync").status()?;
        let first = workspace.seconds(true, &["true"])? * 1000.0;
        let (mut confined, mut listed) = (Vec::new(), Vec::new());
        for _ in 0..START_ROUNDS {
            confined.push(workspace.seconds(true, &["true"])? * 1000.0);
            listed.push(workspace.seconds(false, &["find", ".", "-name", ".env"])? * 1000.0);
        }
        let (name, median) =
            (format!("{} files in {folders} folders", folders * files_in_each), quantile(confined, 0.5));
        println!("  {name:<28}{first:>10.0}{median:>11.0}{:>14.1}", median / quantile(listed, 0.5));
    }
    Ok(())
}

fn fill(folder: &Path, files: usize) -> Result<()> {
    fs::create_dir_all(folder)?;
    Ok((0..files).try_for_each(|number| fs::write(folder.join(format!("module_{number}.js")), ""))?)
}

/// Many short compilations, since starting processes and opening files is where a sandbox can cost.
pub fn build() -> Result<()> {
    let workspace = BenchWorkspace::new()?;
    for number in 0..SOURCE_FILES {
        let source = format!("#include <stdio.h>\n#include <stdlib.h>\nint f{number}(char *s) {{ return puts(s); }}\n");
        fs::write(workspace.folder.join(format!("part{number}.c")), source)?;
    }
    let rules = "CFLAGS = -O2\nparts.a: $(patsubst %.c,%.o,$(wildcard *.c))\n\tar rcs $@ $^\n";
    fs::write(workspace.folder.join("Makefile"), rules)?;
    let make = ["make", "--always-make", "--silent", "--jobs=2"];
    workspace.seconds(false, &make)?;
    let round = |_| Ok((workspace.seconds(false, &make)?, workspace.seconds(true, &make)?));
    let rounds = (0..BUILD_ROUNDS).map(round).collect::<Result<Vec<_>>>()?;
    let (outside, inside) = (quantile(rounds.iter().map(|it| it.0), 0.5), quantile(rounds.iter().map(|it| it.1), 0.5));
    let ratio = quantile(rounds.iter().map(|(outside, inside)| inside / outside), 0.5);
    println!("  outside {outside:.2} s, inside {inside:.2} s with the start, ratio {ratio:.2}   (target: at most 1.1)");
    Ok(())
}
