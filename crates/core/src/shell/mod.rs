//! What a command line runs and touches, as far as its text tells. Whatever it does not tell is marked as dynamic.

mod aliases;
mod arithmetic;
mod braces;
mod builtins;
mod command;
mod declared;
mod dollar;
mod download;
mod expansion;
mod fields;
mod find;
mod git;
mod git_commands;
mod guesses;
mod inline_code;
mod interpreters;
mod known;
mod lexer;
mod loops;
mod network_writes;
mod operands;
mod operator;
mod options;
mod parser;
mod reach;
mod remote;
mod scripts;
mod search;
mod special;
mod syntax;
mod tokens;
mod tools;
mod variables;
mod word;
mod wrappers;

use std::collections::{BTreeMap, BTreeSet};

pub use reach::FolderReach;
use word::{Word, WordKind};
pub(crate) use wrappers::fold_program_name;

use crate::config::DeclaredProgram;
use crate::paths::Platform;
use crate::text::{matches_stars, prefix};

const MAX_COMMAND_BYTES: usize = 256 << 10;
/// How many programs, words and paths are looked at. Loops and wrappers can visit a word more than once.
const MAX_STEPS: usize = 50_000;
/// The program of a command whose name cannot be read.
const UNKNOWN: &str = "?";

/// The programs that a command line runs, and the paths and addresses that it touches.
#[derive(Debug, Default)]
pub struct CommandEffects {
    pub programs: BTreeSet<Program>,
    /// The programs that it runs under another name, as `.venv/bin/pip` and `python3 -m pip` run `pip`.
    pub aliases: BTreeSet<Program>,
    pub touched: BTreeSet<(Access, TouchedPath)>,
    /// `None` for an address that cannot be read.
    pub urls: BTreeSet<Option<String>>,
    /// For those in `touched` that are not touched with all below them, how much of them is.
    pub reaches: BTreeMap<(Access, TouchedPath), BTreeSet<FolderReach>>,
    /// Folders, each with a file that is read from the top of the git repository that holds the folder.
    pub read_in_repository: BTreeSet<(String, String)>,
    /// The subcommand, if it runs one of toolgate's own operator commands.
    pub operator_command: Option<String>,
    /// Whether all that is unknown about its paths is inline code that shows no sign of leaving its folder.
    pub has_inline_code: bool,
}

/// What is known about the machine whose shell runs the command.
#[derive(Clone, Copy, Default)]
pub struct ShellMachine<'a> {
    pub platform: Platform,
    pub programs: Option<&'a BTreeMap<String, DeclaredProgram>>,
    /// The workspace, if the shell runs in toolgate's sandbox.
    pub confined_to: Option<&'a str>,
}

/// One program that a command line runs, with its arguments.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Program {
    pub name: String,
    pub subcommand: String,
    /// The words that are the subcommand instead, if an unknown option before them takes a value.
    pub other_subcommands: BTreeSet<String>,
    pub args: Vec<String>,
    /// Each option that it is given, under every name that the option has.
    pub options: BTreeSet<String>,
    pub dynamic: bool,
    /// False only for a program that is known to change nothing.
    pub writes: bool,
    /// Whether its arguments show a push, a publication or another write to the network.
    pub network_write: bool,
}

/// How a command touches a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Read,
    List,
    Write,
    Delete,
}

impl Access {
    pub fn tool(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::List => "list",
            Self::Write => "write",
            Self::Delete => "delete",
        }
    }
}

/// A path or pattern that a command touches. Both are absolute, with their `..` left in.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum TouchedPath {
    Path(String),
    Pattern(String),
    Anywhere,
}

/// Every folder that the shell may be in at some point. `None` is one that cannot be told.
type Folders = BTreeSet<Option<String>>;

/// Where a program starts, and what it is given to read.
#[derive(Clone, Copy)]
struct ProgramContext<'a> {
    at: &'a Folders,
    has_input: bool,
    /// Whether its input is certainly a pipe. Without one, `rg` searches the working folder.
    reads_pipe: bool,
    here_document: Option<&'a str>,
}

/// Walks a command line and collects its effects.
struct CommandAnalyzer<'a> {
    harness: ShellMachine<'a>,
    has_cwd: bool,
    home: Option<&'a str>,
    effects: CommandEffects,
    depth: usize,
    steps: usize,
    /// Whether the words that are being judged may not be paths at all.
    is_guessing: bool,
    shell: variables::GlobalState,
}

pub fn read(command: &str, cwd: Option<&str>, home: Option<&str>) -> Result<CommandEffects, String> {
    read_on(ShellMachine::default(), command, cwd, home)
}

pub fn read_on(
    harness: ShellMachine<'_>,
    command: &str,
    cwd: Option<&str>,
    home: Option<&str>,
) -> Result<CommandEffects, String> {
    if command.len() > MAX_COMMAND_BYTES {
        return Err(format!("a command may have at most {MAX_COMMAND_BYTES} bytes"));
    }
    let (effects, shell) = (CommandEffects::default(), variables::GlobalState::default());
    let mut reader = CommandAnalyzer {
        harness,
        has_cwd: cwd.is_some(),
        home,
        effects,
        depth: 0,
        steps: 0,
        is_guessing: false,
        shell,
    };
    reader.script(command, &[cwd.map(str::to_owned)].into());
    if reader.steps > MAX_STEPS {
        return Err("the command is too intricate to be judged: split it up, or nest it less deeply".to_owned());
    }
    let has = |wanted: &dyn Fn(&str) -> bool| reader.effects.programs.iter().any(|program| wanted(&program.name));
    // A link that the command itself makes is not on the disk yet, so where later paths lead cannot be told.
    if has(&|name| name == "ln") && has(&|name| !["ln", "cd", "mkdir", "sudo", "echo"].contains(&name)) {
        reader.unreadable(command);
    }
    if reader.effects.programs.is_empty() {
        // A line of assignments and redirections alone runs what `:` does.
        reader.effects.programs.insert(Program { name: ":".to_owned(), ..Program::default() });
    }
    reader.settle_inline_code();
    reader.find_operator_command_in_code(command);
    reader.settle_reaches();
    Ok(reader.effects)
}

/// Whether the text has the syntax of a Bash script, within the limits on size and nesting.
pub fn parses(command: &str) -> bool {
    !parser::parse(command, MAX_STEPS).script.is_cut
}

/// The absolute path that a text names from a folder, with its `..` left in.
fn path_from(folder: Option<&str>, text: &str) -> Option<String> {
    if text.starts_with('/') { Some(text.to_owned()) } else { Some(format!("{}/{text}", folder?)) }
}

impl CommandAnalyzer<'_> {
    /// Counts work, and says whether it may go on.
    fn step(&mut self, work: usize) -> bool {
        self.steps = self.steps.saturating_add(work);
        self.steps <= MAX_STEPS
    }

    /// Text that cannot be read may run anything.
    fn unreadable(&mut self, text: &str) {
        self.shell.is_opaque = true;
        let args = vec![prefix(text, 256).to_owned()];
        let mut program = Program { name: UNKNOWN.to_owned(), args, ..Program::default() };
        self.opaque(&mut program);
        self.effects.programs.insert(program);
    }

    /// Marks a program that may do anything.
    fn opaque(&mut self, program: &mut Program) {
        (program.dynamic, program.writes) = (true, true);
        self.effects.touched.extend([(Access::Read, TouchedPath::Anywhere), (Access::Write, TouchedPath::Anywhere)]);
    }

    fn touch_all<'w>(&mut self, accesses: &[Access], words: impl IntoIterator<Item = &'w Word>, at: &Folders) {
        for word in words {
            self.touch(accesses, word, at);
        }
    }

    fn touch(&mut self, accesses: &[Access], word: &Word, at: &Folders) {
        const STREAMS: [&str; 8] =
            ["", "/dev/null", "/dev/zero", "/dev/urandom", "/dev/tty", "/dev/stdin", "/dev/stdout", "/dev/stderr"];
        let text = word.text.as_str();
        let is_descriptor = text.strip_prefix("/dev/fd/").is_some_and(|number| number.parse::<u8>().is_ok());
        // No file system has a name this long, so it is a message or the like.
        let is_no_name =
            word.kind == WordKind::Plain && text.split('/').any(|name| name.len() > 255) && !text.contains("..");
        if STREAMS.contains(&text) || is_descriptor || is_no_name || !self.step(1 + text.len() / 256) {
            return;
        }
        let Some(accesses) = self.certain_accesses(accesses, word, at) else { return };
        if let Some(address) = text.strip_prefix("/dev/tcp/").or(text.strip_prefix("/dev/udp/")) {
            let url = (word.kind == WordKind::Plain).then(|| format!("tcp://{}", address.replacen('/', ":", 1)));
            self.effects.urls.insert(url);
            // A variable can go on into other arguments, and `..` leads back to files.
            if word.kind == WordKind::Plain && !text.contains("..") {
                return;
            }
        }
        for folder in at {
            let place = match (word.kind, path_from(folder.as_deref(), text)) {
                (WordKind::Plain, Some(path)) => TouchedPath::Path(path),
                (WordKind::Pattern, Some(pattern)) => TouchedPath::Pattern(pattern),
                _ => TouchedPath::Anywhere,
            };
            // A name like `"$f.bak"` may match nothing on the disk yet, so to write it is to write the folder that holds it.
            if let TouchedPath::Pattern(pattern) = &place
                && self.shell.has_derived_name
                && accesses.contains(&Access::Write)
            {
                let folder = crate::paths::glob::folder_of(pattern)
                    .map_or(TouchedPath::Anywhere, |folder| TouchedPath::Path(folder.to_owned()));
                self.effects.touched.insert((Access::Write, folder));
            }
            self.effects.touched.extend(accesses.iter().map(|access| (*access, place.clone())));
        }
    }

    /// Some variables decide what later words mean, or what a harmless program runs.
    fn assign(&mut self, name: &str, value: Option<&Word>, at: &Folders) {
        const STEERING: &str = "PATH path HOME CDPATH cdpath PWD IFS ENV PS4 PROMPT_COMMAND SHELLOPTS GLOBIGNORE ZDOTDIR \
            POSIXLY_CORRECT BASH* LD_* DYLD_* *PAGER *EDITOR GIT_SSH* GIT_CONFIG* GIT_EXTERNAL_DIFF GIT_DIR GIT_WORK_TREE \
            GIT_EXEC_PATH RIPGREP_CONFIG_PATH GREP_OPTIONS TAR_OPTIONS NODE_OPTIONS PERL5OPT *_PROXY *_proxy";
        let switches_off = (name.ends_with("PAGER") || name.ends_with("EDITOR"))
            && matches!(value.and_then(Word::as_plain), Some("" | "cat" | "true"));
        if name.contains('[') || (!switches_off && STEERING.split(' ').any(|steering| matches_stars(steering, name))) {
            self.unreadable(&format!("{name}="));
        }
        if variables::evaluates_its_value(name) && !value.and_then(Word::as_plain).is_some_and(variables::is_number) {
            self.unreadable(&format!("{name}="));
        }
        if let Some(value) = value.filter(|value| value.kind != WordKind::Dynamic && value.text.starts_with(['/', '.']))
        {
            // A program only looks things up in the folders of `PYTHONPATH` and its kin.
            let reach = name.ends_with("PATH").then_some(FolderReach::FolderAlone);
            self.within(reach, |reader| reader.touch(&[Access::Read], value, at));
        }
    }
}
