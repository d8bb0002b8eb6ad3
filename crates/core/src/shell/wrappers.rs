//! Running a program, which may be one that starts another.

use super::builtins::has_only_harmless_flags;
use super::network_writes::writes_to_network;
use super::options::{GivenOption, OptionOrder, OptionValue, ParsedArgs, guessed_spellings, is_among};
use super::syntax::FoldersAfter;
use super::word::{Word, WordKind};
use super::{Access, CommandAnalyzer, Folders, Program, ProgramContext, aliases, interpreters, known, operator, tools};
use crate::paths::{Platform, path};

/// Only a program in one of these is taken for the one that its name says.
const SYSTEM_FOLDERS: [&str; 6] = ["/bin", "/usr/bin", "/sbin", "/usr/sbin", "/usr/local/bin", "/opt/homebrew/bin"];
const MAX_WRAPPERS: usize = 120;

/// A program that starts the command in its arguments.
#[derive(Clone, Copy)]
pub(super) struct Wrapper<'a> {
    /// A table of its options. With any other, the command could start anywhere.
    pub options: &'a str,
    /// How many operands come before the command.
    pub skip: usize,
}

fn wrapper(name: &str, is_bsd: bool) -> Option<Wrapper<'static>> {
    let (options, skip) = match name {
        "env" => ("i|ignore-environment 0|null v|debug u|unset= C|chdir=d", 0),
        "sudo" | "doas" => ("n|non-interactive E|preserve-env H|set-home k S|stdin u|user= g|group=", 0),
        "nice" => ("0 1 2 3 4 5 6 7 8 9 n|adjustment=", 0),
        "ionice" => ("t c|class= n|classdata=", 0),
        "timeout" => ("v|verbose foreground preserve-status k|kill-after= s|signal=", 1),
        "stdbuf" => ("i|input= o|output= e|error=", 0),
        "time" if is_bsd => ("p l h a o=w", 0),
        "time" => ("p|portability v|verbose a|append f|format= o|output=w", 0),
        "command" => ("p", 0),
        "setsid" => ("c f|fork w|wait", 0),
        "caffeinate" => ("d i m s u t= w=", 0),
        "xargs" if is_bsd => ("0 r t x o n= P= L= I= J= R= S= s= E=", 0),
        "xargs" => {
            ("0|null r|no-run-if-empty t|verbose x n|max-args= P|max-procs= L= I= d|delimiter= s= E= a|arg-file=r", 0)
        }
        "nohup" | "builtin" | "exec" | "busybox" | "noglob" | "nocorrect" => ("", 0),
        _ => return None,
    };
    Some(Wrapper { options, skip })
}

/// These run text, change what later words mean, or start a program in a way that is not followed here.
const OPAQUE: &str = "alias trap enable hash shopt setopt let mapfile readarray getopts coproc fc export declare \
    typeset local readonly su runuser pkexec chroot nsenter unshare flock watch parallel script strace ltrace taskset \
    chrt fish csh tcsh pwsh powershell sandbox-exec xcrun";
const SHELLS: &str = "sh bash dash zsh ksh ash";

impl CommandAnalyzer<'_> {
    pub(super) fn run(&mut self, words: &[Word], setting: ProgramContext<'_>) -> FoldersAfter {
        let mut after = FoldersAfter::staying(setting.at);
        let Some((first, args)) = words.split_first() else { return after };
        let is_name = |name: &&str| !name.is_empty() && !name.starts_with('=') && name.len() <= 1024;
        let Some(written) =
            first.as_plain().filter(is_name).filter(|_| self.step(words.len()) && self.depth < MAX_WRAPPERS)
        else {
            self.unreadable(&first.text);
            after.success.insert(None);
            return after;
        };
        let name = self.program_name(written, setting.at);
        let positions = aliases::possible_subcommands(&name, args);
        let subcommands = positions.into_iter().filter_map(|position| args.get(position)).map(|word| word.text.clone());
        // These have no subcommand, or have one that is found exactly.
        let is_known = known::usage(&name).is_some() || name == "git";
        let mut program = Program {
            name,
            subcommand: subcommands.clone().next().unwrap_or_default(),
            other_subcommands: subcommands.skip(1).filter(|_| !is_known).collect(),
            args: args.iter().map(|word| word.text.clone()).collect(),
            dynamic: args.iter().any(|word| word.kind == WordKind::Dynamic),
            options: guessed_spellings(args),
            writes: false,
            network_write: false,
        };
        self.depth += 1;
        let gnu_name = known::without_gnu_prefix(&program.name).filter(|name| self.is_macos() || *name == "awk");
        let name = self.folded(gnu_name.unwrap_or(&program.name));
        let is_bsd = self.is_macos() && name == program.name;
        let is_followed = match name.as_str() {
            "cd" | "pushd" | "popd" | "chdir" => {
                after.success = match args {
                    [] if name == "cd" => [self.home.map(str::to_owned)].into(),
                    [folder] if name != "popd" && !folder.text.starts_with(['-', '+']) => {
                        self.enter(folder, setting.at)
                    }
                    _ => [None].into(),
                };
                // Only the shell's own `cd` moves it.
                after.success.extend(setting.at.iter().filter(|_| written != "cd").cloned());
                true
            }
            "source" | "." => {
                self.touch_all(&[Access::Read], args.iter().find(|word| !word.is_option()), setting.at);
                let is_toolchain = matches!(args, [file] if file.as_plain().is_some_and(is_toolchain_script));
                if is_toolchain {
                    self.mark_inline_code(&mut program);
                }
                is_toolchain
            }
            _ if is_among(&name, SHELLS) => match script_of(args) {
                Some(script) => {
                    self.script(script, setting.at);
                    true
                }
                None => {
                    self.named_files(&[Access::Read], args, setting.at);
                    false
                }
            },
            "eval" => {
                let texts: Option<Vec<_>> = args.iter().map(Word::as_plain).collect();
                texts.map(|texts| after = self.script(&texts.join(" "), setting.at)).is_some()
            }
            "read" => {
                args.iter().filter(|word| !word.is_option()).for_each(|name| self.assign(&name.text, None, setting.at));
                !program.dynamic && args.iter().all(|word| !word.is_option() || word.text == "-r")
            }
            "set" => args.iter().all(|word| word.text == "pipefail" || has_only_harmless_flags(&word.text)),
            "command" if args.first().is_some_and(|option| option.text == "-v") => true,
            _ => {
                let followed = if let Some((declared, args)) = self.declaration(&program.name, args) {
                    self.declared(&mut program, declared, args, setting)
                } else if is_among(&name, OPAQUE) {
                    None
                } else if let Some(wrapper) = wrapper(&name, is_bsd) {
                    self.unwrap(&mut program, wrapper, args, setting)
                } else {
                    self.arguments(&mut program, &name, args, setting);
                    Some(FoldersAfter::staying(setting.at))
                };
                followed.map(|inner| after = inner).is_some()
            }
        };
        if program.name.contains('/') {
            self.alias(&program.name, args, setting);
        }
        self.depth -= 1;
        if !is_followed {
            self.opaque(&mut program);
            self.find_operator_command(args);
            after.success.insert(None);
        }
        self.effects.programs.insert(program);
        after
    }

    /// Judges the arguments of a program that starts no other, or none that is judged as a part of its own.
    fn arguments(&mut self, program: &mut Program, name: &str, args: &[Word], setting: ProgramContext<'_>) {
        if let Some(usage) = known::usage(name) {
            return self.known(program, name, &usage, args, setting);
        }
        program.network_write = name != "find" && writes_to_network(name.rsplit('/').next().unwrap_or_default(), args);
        match name {
            "git" => self.git(program, args, setting),
            "gh" => self.gh(program, args, setting.at),
            "find" => self.find(program, args, setting),
            "tar" | "bsdtar" => self.tar(program, args, setting.at),
            "dd" => self.dd(program, args, setting.at),
            "curl" | "wget" => self.download(program, args, setting.at),
            "apply_patch" | "applypatch" => self.apply_patch(program, args, setting),
            _ => self.installed_anywhere(program, name, args, setting),
        }
    }

    /// Projects keep these programs in folders of their own, such as `.venv/bin`, so the folder does not matter.
    fn installed_anywhere(&mut self, program: &mut Program, path: &str, args: &[Word], setting: ProgramContext<'_>) {
        let name = path.rsplit('/').next().unwrap_or_default();
        if operator::is_toolgate(name) {
            return self.toolgate(program, args, setting.at);
        }
        self.find_operator_command(args);
        self.remote_hosts(name, args);
        if name == "cargo" {
            self.cargo_run(args, setting.at);
        }
        if let Some(options) = interpreters::options(name) {
            self.interpreter(program, name, options, args, setting);
        } else if let Some(tool) = tools::tool(name) {
            self.project_tool(program, tool, args, setting);
        } else if tools::is_runner(name) {
            self.runner(program, args, setting);
        } else if is_among(name, "docker podman") {
            self.docker(program, args, setting.at);
        } else {
            self.unknown(program, args, setting.at);
        }
    }

    /// A package's own program needs no permit besides that of its runner. A program of the system does.
    pub(super) fn start_from_package(&mut self, runner: &mut Program, words: &[Word], setting: ProgramContext<'_>) {
        let Some((first, args)) = words.split_first() else { return };
        let name = self.folded(&first.text);
        let is_of_system = known::usage(&name).is_some()
            || wrapper(&name, false).is_some()
            || [OPAQUE, SHELLS, "git find tar dd curl wget"].iter().any(|names| is_among(&name, names))
            || name.rsplit_once('/').is_some_and(|(folder, _)| SYSTEM_FOLDERS.contains(&folder));
        if is_of_system || first.kind != WordKind::Plain || !self.step(words.len()) || self.depth >= MAX_WRAPPERS {
            self.run(words, setting);
            return;
        }
        self.any_word(first, &[Access::Read], setting.at);
        // As in `eslint@latest`.
        let name = name.rsplit_once('@').filter(|(name, _)| !name.is_empty()).map_or(name.as_str(), |(name, _)| name);
        let mut started = Program { name: name.to_owned(), ..Program::default() };
        self.depth += 1;
        self.arguments(&mut started, name, args, setting);
        self.alias(name, args, setting);
        self.depth -= 1;
        runner.dynamic |= started.dynamic;
        runner.network_write |= started.network_write;
    }

    /// A program outside the system's folders goes by its path, and is read.
    fn program_name(&mut self, written: &str, at: &Folders) -> String {
        let folded = self.folded(written);
        let Some((folder, name)) = folded.rsplit_once('/') else { return folded };
        if SYSTEM_FOLDERS.contains(&folder) && !matches!(name, "" | "." | "..") {
            return name.to_owned();
        }
        self.touch(&[Access::Read], &Word::plain(written), at);
        let base = at.first().and_then(Option::as_deref).filter(|_| at.len() == 1);
        path::absolute(written, base).unwrap_or_else(|_| super::UNKNOWN.to_owned())
    }

    /// macOS finds a program whatever the case of its name.
    fn folded(&self, name: &str) -> String {
        if self.is_macos() { fold_program_name(name) } else { name.to_owned() }
    }

    pub(super) fn is_macos(&self) -> bool {
        self.harness.platform == Platform::Macos
    }

    /// A shell takes `..` off the text, and other programs follow links first. Both folders are kept.
    pub(super) fn enter(&mut self, folder: &Word, at: &Folders) -> Folders {
        self.touch(&[Access::List], folder, at);
        let spelled = at.iter().map(|base| super::path_from(base.as_deref(), folder.as_plain()?));
        let both = spelled.flat_map(|spelled| {
            let normal = spelled.as_ref().and_then(|spelled| path::absolute(spelled, None).ok());
            [spelled.filter(|spelled| spelled.contains("..")).or(normal.clone()), normal]
        });
        let folders: Folders = both.collect();
        if folders.len() > 8 { [None].into() } else { folders }
    }

    /// `None` when the command cannot be found among the arguments.
    pub(super) fn unwrap(
        &mut self,
        program: &mut Program,
        wrapper: Wrapper<'_>,
        args: &[Word],
        outer: ProgramContext<'_>,
    ) -> Option<FoldersAfter> {
        let parsed = ParsedArgs::parse(&[wrapper.options], OptionOrder::First, args);
        let is_clear =
            |option: &GivenOption<'_>| !option.is_doubtful && option.value.iter().all(|it| it.kind == WordKind::Plain);
        if parsed.has_unknown() || !parsed.options.iter().all(is_clear) {
            return None;
        }
        program.options = parsed.spellings();
        program.writes |= matches!(program.name.as_str(), "sudo" | "doas");
        self.option_files(program, &parsed, outer.at);
        let folder =
            parsed.options.iter().rfind(|option| option.takes == OptionValue::Folder).and_then(|it| it.value.as_ref());
        let at = folder.map_or_else(|| outer.at.clone(), |folder| self.enter(folder, outer.at));
        let setting = ProgramContext { at: &at, ..outer };
        let (own, mut rest) = parsed.operands.split_at_checked(wrapper.skip)?;
        if own.iter().any(|word| word.kind != WordKind::Plain) {
            return None;
        }
        // As in `NAME PROFILE -- COMMAND`.
        if let [separator, command @ ..] = rest
            && separator.text == "--"
        {
            rest = command;
        }
        while let Some((word, after)) = rest.split_first()
            && let Some((name, value)) = word.as_plain()?.split_once('=')
        {
            self.assign(name, Some(&word.part(value)), setting.at);
            rest = after;
        }
        let mut words = rest.to_vec();
        if program.name.ends_with("xargs") && !words.is_empty() {
            let placeholder = parsed.values("I J").last();
            for word in words.iter_mut().filter(|word| placeholder.is_some_and(|it| word.text.contains(&it.text))) {
                *word = Word::dynamic("{}");
            }
            words.extend((!parsed.has("I") || parsed.has("L n")).then(|| Word::dynamic("{}")));
        }
        // These can give a shell behind them another home.
        let home = self.home;
        self.home = home.filter(|_| !matches!(program.name.as_str(), "env" | "genv" | "sudo" | "doas"));
        // A wrapper, such as `xargs`, may keep the pipe for itself.
        let mut after = self.run(&words, ProgramContext { reads_pipe: false, ..setting });
        self.home = home;
        // Behind most wrappers, `cd` moves nothing.
        after.success.extend(outer.at.iter().cloned());
        after.failure.extend(outer.at.iter().cloned());
        Some(after)
    }

    /// Marks a redirection whose target cannot be read.
    pub(super) fn mark_unknown_target(&mut self, target: &Word) {
        let args = vec![target.text.clone()];
        self.effects.programs.insert(Program { name: ":".to_owned(), args, dynamic: true, ..Program::default() });
    }
}

/// One spelling for all that a file system without case takes for the same name. `ſ` is an `s` there.
pub(crate) fn fold_program_name(name: &str) -> String {
    name.to_uppercase().to_lowercase()
}

/// Whether `source` of this file by custom only chooses a toolchain.
fn is_toolchain_script(file: &str) -> bool {
    ["/bin/activate", "/.cargo/env", "/nvm.sh"].iter().any(|ending| file.ends_with(ending))
}

/// The text after a shell's `-c`.
fn script_of(args: &[Word]) -> Option<&str> {
    let count = args.iter().position(|word| !word.is_option() && word.text != "pipefail")?;
    let options: Option<Vec<_>> = args.iter().take(count).map(Word::as_plain).collect();
    let letters = options?.into_iter().filter(|option| *option != "pipefail").flat_map(|option| option.chars().skip(1));
    let letters: String = letters.collect();
    let is_plain = letters.contains('c')
        && letters.chars().all(|letter| "celuxo".contains(letter))
        && letters.matches('o').count() == args.iter().take(count).filter(|word| word.text == "pipefail").count();
    args.get(count)?.as_plain().filter(|script| is_plain && !script.starts_with('+'))
}
