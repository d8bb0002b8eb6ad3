//! What is known of the shell at one point of a script: its folder and its variables.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::{CommandAnalyzer, Folders};
use crate::text::matches_stars;

const MAX_FOLDERS: usize = 8;
const MAX_VARIABLES: usize = 64;
const MAX_NAME_BYTES: usize = 64;

/// Variables that Bash or zsh sets itself, or that do not hold what is assigned to them.
const OWNED_BY_THE_SHELL: &str = "_ BASH* COMP_* COPROC* COLUMNS DIRSTACK EPOCH* ERRNO EGID EUID FUNCNAME GID GROUPS \
    HIST* LINENO LINES MAILCHECK MAPFILE MATCH MBEGIN MEND OLDPWD OPTARG OPTIND PIPESTATUS PPID PWD RANDOM REPLY \
    SECONDS SHELLOPTS SHLVL SRANDOM UID USERNAME ZSH_* ARGC argv match mbegin mend pipestatus reply status";

/// Whether Bash evaluates what is assigned to this variable as arithmetic, which can run a command.
pub(crate) fn evaluates_its_value(name: &str) -> bool {
    matches!(name, "HISTCMD" | "MAILCHECK" | "OPTIND" | "RANDOM" | "SECONDS" | "SRANDOM")
}

pub(crate) fn is_owned_by_the_shell(name: &str) -> bool {
    OWNED_BY_THE_SHELL.split(' ').any(|owned| matches_stars(owned, name))
}

pub(crate) fn is_number(text: &str) -> bool {
    text.len() <= 20 && text.parse::<i64>().is_ok()
}

/// What is known of a shell variable's value.
#[derive(Clone, PartialEq)]
pub(crate) enum ShellValue {
    Text(Rc<str>),
    /// One of the names that a pattern matched in those folders.
    Match {
        pattern: Rc<str>,
        folders: Rc<Folders>,
    },
    /// Some integer, or nothing if the command that was to print it failed.
    Number,
    Array(Rc<[Rc<str>]>),
}

impl ShellValue {
    pub(crate) fn into_text(self) -> Option<Rc<str>> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub(crate) fn is_numeric(&self) -> bool {
        matches!(self, Self::Number) || matches!(self, Self::Text(text) if is_number(text))
    }

    /// Texts are compared by identity first, since that costs nothing however long they are.
    fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Text(one), Self::Text(other)) => Rc::ptr_eq(one, other) || (one.len() <= 256 && one == other),
            (Self::Array(one), Self::Array(other)) => Rc::ptr_eq(one, other),
            _ => self == other,
        }
    }
}

/// The shell's working folder and variables on one path through a script.
#[derive(Clone)]
pub(crate) struct BranchState {
    pub folders: Rc<Folders>,
    /// A variable that is not here may hold anything.
    variables: Rc<BTreeMap<Rc<str>, ShellValue>>,
}

impl BranchState {
    pub(crate) fn new(folders: &Folders) -> Self {
        Self { folders: Rc::new(folders.clone()), variables: Rc::default() }
    }

    /// What holds whichever of the two the shell is in.
    pub(crate) fn join(mut self, other: &Self) -> Self {
        if !Rc::ptr_eq(&self.folders, &other.folders) {
            self.add_folders(other.folders.iter().cloned());
        }
        if !Rc::ptr_eq(&self.variables, &other.variables) {
            Rc::make_mut(&mut self.variables).retain(|name, value| match other.variables.get(name) {
                Some(other) if value.is_same(other) => true,
                Some(other) if value.is_numeric() && other.is_numeric() => {
                    *value = ShellValue::Number;
                    true
                }
                _ => false,
            });
        }
        self
    }

    pub(crate) fn add_folders(&mut self, more: impl IntoIterator<Item = Option<String>>) {
        let folders = Rc::make_mut(&mut self.folders);
        folders.extend(more);
        if folders.len() > MAX_FOLDERS {
            *folders = [None].into();
        }
    }

    pub(crate) fn has_the_variables_of(&self, other: &Self) -> bool {
        let is_kept =
            |(name, value): (&Rc<str>, &ShellValue)| self.variables.get(name).is_some_and(|own| own.is_same(value));
        other.variables.iter().all(is_kept)
    }

    /// `None` makes it unknown.
    pub(crate) fn set(&mut self, name: &str, value: Option<ShellValue>) {
        let variables = Rc::make_mut(&mut self.variables);
        variables.remove(name);
        let has_room = variables.len() < MAX_VARIABLES && name.len() <= MAX_NAME_BYTES;
        if let Some(value) = value.filter(|_| has_room && !is_owned_by_the_shell(name)) {
            variables.insert(name.into(), value);
        }
    }

    /// The working folder, if it can be only one.
    pub(crate) fn folder(&self) -> Option<&str> {
        self.folders.first().filter(|_| self.folders.len() == 1)?.as_deref()
    }
}

/// What is known of the shell for the rest of a command, whichever branch it takes.
#[derive(Default)]
pub(crate) struct GlobalState {
    /// Whether something may have changed variables or the meaning of a name in a way that is not followed.
    pub is_opaque: bool,
    pub functions: BTreeSet<String>,
    pub functions_change_folder: bool,
    /// Counts the commands that may change the working folder.
    pub folder_changes: usize,
    pub longest_script: usize,
    /// Where the shell may be when it leaves a loop's body or gives up a line, as `break` or `$((1/0))` make it do.
    pub jumps: Option<BranchState>,
    /// Whether the script may be run by a shell that lacks Bash's syntax.
    pub may_be_posix: bool,
    /// Whether the command being judged has a pattern that was made from a matched name, such as `"$f.bak"`.
    pub has_derived_name: bool,
    /// What is known of the last simple command's output.
    pub output: Option<ShellValue>,
    /// `declare a="$b"` evaluates the value if `a` is an array, so these two together may run anything.
    pub has_array: bool,
    pub declares_unknown_value: bool,
}

impl GlobalState {
    pub(crate) fn may_jump_from(&mut self, state: &BranchState) {
        self.jumps = Some(self.with_jumps(state.clone()));
    }

    pub(crate) fn with_jumps(&self, state: BranchState) -> BranchState {
        match &self.jumps {
            Some(jumps) => state.join(jumps),
            None => state,
        }
    }
}

impl CommandAnalyzer<'_> {
    pub(super) fn variable(&self, name: &str, state: &BranchState) -> Option<ShellValue> {
        match name {
            "?" | "#" | "$" => Some(ShellValue::Number),
            "HOME" => self.home.map(|home| ShellValue::Text(home.into())),
            _ if self.shell.is_opaque => None,
            "RANDOM" | "SECONDS" => Some(ShellValue::Number),
            "PWD" => state.folder().map(|folder| ShellValue::Text(folder.into())),
            _ => state.variables.get(name).cloned(),
        }
    }
}
