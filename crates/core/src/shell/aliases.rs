//! The other names and subcommands that a program may have. A rule against one of them holds for the program too.

use super::options::{is_among, is_one_word};
use super::word::{Word, WordKind};
use super::{CommandAnalyzer, ProgramContext};
use crate::paths::path;

/// The options that a program takes before its subcommand: those with a value, and those without.
fn global_options(name: &str) -> (&'static str, &'static str) {
    match name {
        "kubectl" | "oc" => ("-n --namespace --context --cluster --user --kubeconfig -s --server --as", ""),
        "helm" => ("-n --namespace --kube-context --kubeconfig", "--debug"),
        "docker" => ("-c --context -H --host --config -l --log-level", "-D --debug --tls --tlsverify"),
        "npm" => ("-w --workspace --registry --loglevel", "-s --silent -q --quiet -g --global --workspaces"),
        "pnpm" => ("-F --filter", "-r --recursive -w --workspace-root -s --silent"),
        "cargo" => ("--config --color -Z", "-q --quiet -v --verbose --locked --offline --frozen"),
        "gh" => ("-R --repo", ""),
        "aws" => ("--profile --region --output --endpoint-url", "--debug --no-cli-pager"),
        _ => ("", ""),
    }
}

/// The first word that is no option. While such a word may be the value of an unknown option, the next follows it.
pub(crate) fn possible_subcommands(name: &str, args: &[Word]) -> Vec<usize> {
    let (valued, switches) = global_options(name);
    let (mut positions, mut may_be_value) = (Vec::new(), false);
    let mut words = args.iter().enumerate().peekable();
    while let Some((position, word)) = words.next() {
        if word.is_option() {
            let has_taken_value = !may_be_value
                && is_among(&word.text, valued)
                && words.next_if(|(_, value)| is_one_word(value)).is_some();
            may_be_value = !has_taken_value && !word.text.contains('=') && !is_among(&word.text, switches);
            continue;
        }
        positions.push(position);
        // A variable may hold options, and `+nightly` chooses a toolchain.
        if !may_be_value && word.kind == WordKind::Plain && !word.text.starts_with('+') {
            break;
        }
        may_be_value = word.kind != WordKind::Plain;
    }
    positions
}

impl CommandAnalyzer<'_> {
    /// Notes the programs that would run if `name`, without its folder, were given these arguments.
    pub(super) fn alias(&mut self, name: &str, args: &[Word], setting: ProgramContext<'_>) {
        // What `/opt/tools/bin/git` touches is what git does. A project's own `bin/watch` only shares a name.
        let is_installed = name.starts_with('/')
            && name.rsplit('/').nth(1) == Some("bin")
            && setting.at.iter().flatten().all(|folder| path::below(name, folder).is_none());
        let words = [&[Word::plain(name.rsplit('/').next().unwrap_or_default())], args].concat();
        let (earlier, was_opaque) = (std::mem::take(&mut self.effects), self.shell.is_opaque);
        self.run(&words, setting);
        let found = std::mem::replace(&mut self.effects, earlier);
        self.effects.aliases.extend(found.programs.into_iter().chain(found.aliases));
        if !is_installed {
            self.shell.is_opaque = was_opaque;
            return;
        }
        self.effects.touched.extend(found.touched);
        self.effects.urls.extend(found.urls);
        self.effects.read_in_repository.extend(found.read_in_repository);
        for (touched, reaches) in found.reaches {
            self.effects.reaches.entry(touched).or_default().extend(reaches);
        }
    }
}
