//! What `git` reads, writes and connects to.

use super::Access::{self, Delete, Read, Write};
use super::git_commands::{self, GitEffect};
use super::operands::is_address;
use super::options::{OptionOrder, ParsedArgs, is_among};
use super::reach::FolderReach;
use super::search::is_bare_name;
use super::word::{Word, WordKind};
use super::{CommandAnalyzer, Folders, Program, ProgramContext};
use crate::paths::{Filter, glob};

pub(super) const GLOBAL_OPTIONS: &str = "C= c= git-dir= work-tree= namespace= P|no-pager v|version h|help no-optional-locks \
    literal-pathspecs no-replace-objects no-advice no-lazy-fetch";
const PRINTS_PATCHES: &str = "patch patch-with-stat patch-with-raw unified cc c dd word-diff color-words \
    word-diff-regex remerge-diff diff-merges binary";
const PRINTS_NAMES: &str = "stat numstat shortstat name-only name-status no-patch quiet";

/// Whether a word is a revision, such as `origin/HEAD~2`, that no ordinary file is named like.
fn is_head(word: &Word) -> bool {
    let is_head = |side: &str| {
        let name = side.trim_start_matches('^').split(['~', '^', '@']).next().unwrap_or_default();
        let (remote, name) = name.trim_start_matches("refs/remotes/").split_once('/').unwrap_or(("origin", name));
        name.ends_with("HEAD") && !name.contains(['/', ':']) && !remote.is_empty() && !remote.starts_with('.')
    };
    word.kind == WordKind::Plain
        && !word.text.contains([':'])
        && word.text.split("..").all(|side| side.is_empty() || is_head(side))
        && word.text.contains("HEAD")
}

/// Whether a word before `--` is more likely a path than a branch or a tag.
fn looks_like_a_file(word: &Word) -> bool {
    let extension = word.text.rsplit_once('.').map(|(_, extension)| extension);
    word.text.starts_with(['.', '/'])
        || word.text.ends_with('/')
        || (!word.text.contains("..")
            && extension.is_some_and(|it| it.len() > 1 && it.starts_with(char::is_alphabetic)))
}

fn excluded_by(pathspec: &str) -> Option<&str> {
    [":!", ":^", ":(exclude)"].iter().find_map(|magic| pathspec.strip_prefix(magic))
}

/// One git command's operands that may be paths.
struct Pathspecs<'a> {
    words: Vec<&'a Word>,
    /// Whether one of them is certainly a path, so that the command keeps to them.
    is_narrowed: bool,
    /// The files that it opens in a folder.
    filter: Filter,
}

impl<'a> Pathspecs<'a> {
    fn of(command: &str, parsed: &'a ParsedArgs<'_>) -> Self {
        // The first operand may be a pattern or a verb.
        let skipped = usize::from(match command {
            "grep" => !parsed.has("e f"),
            "stash" => parsed.separator != Some(0),
            _ => false,
        });
        // Given two paths, one of them outside the repository, `git diff` compares all that is in them.
        let leaves = |word: &Word| word.text.starts_with('/') || word.text.starts_with("..");
        let opens_ignored = parsed.has("force no-index no-exclude-standard x X")
            || (command == "stash" && parsed.has("all"))
            || (command == "diff" && parsed.operands.len() == 2 && parsed.operands.iter().any(leaves));
        let exclude_folders = vec![".git".to_owned()];
        let mut filter = Filter { ignore_files: !opens_ignored, exclude_folders, ..Filter::default() };
        let (mut words, mut is_narrowed) = (Vec::new(), false);
        for (position, word) in parsed.operands.iter().enumerate().skip(skipped) {
            let is_path = is_among(command, "mv restore") || parsed.separator.is_some_and(|count| position >= count);
            if let Some(name) = word.as_plain().and_then(excluded_by) {
                // Only a pattern that starts with a star matches at any depth.
                filter.exclude.extend((name.starts_with('*') && is_bare_name(name)).then(|| name.to_owned()));
            } else if is_path || !is_head(word) {
                is_narrowed |= is_path || looks_like_a_file(word);
                words.push(word);
            }
        }
        words.extend(&parsed.possible_operands);
        Self { words, is_narrowed, filter }
    }
}

impl CommandAnalyzer<'_> {
    pub(super) fn git(&mut self, program: &mut Program, args: &[Word], setting: ProgramContext<'_>) {
        let global = ParsedArgs::parse(&[GLOBAL_OPTIONS], OptionOrder::First, args);
        let at = self.git_folders(program, &global, setting.at);
        program.options = global.spellings();
        let Some((command, args)) = global.operands.split_first() else { return program.subcommand.clear() };
        program.subcommand.clone_from(&command.text);
        if command.kind != WordKind::Plain {
            return self.opaque(program);
        }
        let name = command.text.as_str();
        let tables = git_commands::options(name);
        let order = if name == "config" { OptionOrder::First } else { OptionOrder::Anywhere };
        let parsed = ParsedArgs::parse(&tables, order, args);
        program.options.extend(parsed.spellings());
        program.options.extend(git_commands::implied_options(name, &parsed).into_iter().map(str::to_owned));
        let may_hide_options = parsed.open_words().any(|word| word.kind == WordKind::Dynamic);
        if parsed.is_opaque || may_hide_options || git_commands::runs_programs(name, &parsed) {
            self.opaque(program);
        }
        program.writes |= parsed.has("ext-diff");
        self.option_files(program, &parsed, &at);
        let effect = git_commands::effect(name, &parsed);
        if effect.writes() {
            program.writes = true;
            if name != "init" || parsed.operands.is_empty() {
                self.touch_working_folder(Write, &at);
            }
        }
        let paths = Pathspecs::of(name, &parsed);
        match effect {
            GitEffect::ListsRefs | GitEffect::ChangesRefs => {}
            GitEffect::ListsFiles | GitEffect::ChangesIndex => self.pathspecs(&[Read], &paths, false, &at),
            GitEffect::PrintsFiles | GitEffect::WritesPatches => self.git_prints(name, &parsed, &at),
            GitEffect::StoresFiles => self.pathspecs(&[Read], &paths, true, &at),
            GitEffect::RestoresFiles => self.pathspecs(&[Read, Write], &paths, true, &at),
            GitEffect::DeletesFiles => {
                self.pathspecs(&[Delete], &paths, true, &at);
                if paths.words.is_empty() {
                    self.pathspec(&[Delete], &Word::plain("."), Some(&paths.filter), &at);
                }
            }
            GitEffect::Connects { .. } => self.git_connects(program, name, &parsed, &at),
            GitEffect::Configures => self.git_configures(&parsed, &at),
            GitEffect::Unknown if name == "init" => self.touch_all_alone(&[Write], &parsed.operands, &at),
            GitEffect::Unknown => {
                let words: Vec<_> = args.iter().filter(|word| !is_head(word)).cloned().collect();
                self.unknown(program, &words, &at);
            }
        }
        // These copy every file, or bring ignored ones into the repository, from where `git show` prints them.
        let copies_all = is_among(name, "stash checkout-index") || (is_among(name, "add stage") && parsed.has("force"));
        if copies_all && effect.writes() && parsed.has("all") && !paths.is_narrowed {
            self.pathspec(&[Read], &Word::plain("."), Some(&paths.filter), &at);
        }
        if name == "apply" {
            self.patched_files(args, Some(1), ProgramContext { at: &at, ..setting });
        }
        if is_among(name, "remote config") && effect.writes() {
            self.addresses(&parsed.operands);
        }
        let sets_url = name == "config" && parsed.operands.iter().any(|key| key.text.ends_with("url"));
        if effect.writes() && (sets_url || is_among(name, "remote submodule")) {
            for word in &parsed.operands {
                self.remote_path(word, "22");
            }
        }
    }

    /// The folders that it may work in, by the options before its subcommand.
    fn git_folders(&mut self, program: &mut Program, global: &ParsedArgs<'_>, start: &Folders) -> Folders {
        let mut at = start.clone();
        for folder in global.values("C") {
            at = self.enter(folder, &at);
        }
        let base = at.clone();
        let mut is_followed = !global.has_unknown() && global.possible_operands.is_empty();
        for folder in global.values("work-tree") {
            at.extend(self.enter(folder, &base));
        }
        for data in global.values("git-dir") {
            let parent =
                data.text.trim_end_matches('/').strip_suffix(".git").filter(|it| it.is_empty() || it.ends_with('/'));
            // Only in a `.git` is the config, which can name any program, protected.
            is_followed &= parent.is_some();
            let folder = parent.map_or_else(|| data.clone(), |parent| data.part(&format!("{parent}.")));
            at.extend(self.enter(&folder, &base));
        }
        let is_harmless = |setting: &Word| {
            let (key, value) = setting.text.split_once('=').unwrap_or((&setting.text, ""));
            setting.kind == WordKind::Plain && git_commands::is_harmless_setting(key, value)
        };
        if !is_followed || !global.values("c").all(is_harmless) {
            self.opaque(program);
        }
        at
    }

    fn git_prints(&mut self, name: &str, parsed: &ParsedArgs<'_>, at: &Folders) {
        let mut paths = Pathspecs::of(name, parsed);
        let prints = match name {
            "log" | "rev-list" | "whatchanged" | "reflog" | "shortlog" => parsed.has(PRINTS_PATCHES),
            "diff" | "show" => parsed.has(PRINTS_PATCHES) || !parsed.has(PRINTS_NAMES),
            _ => true,
        };
        // As in `HEAD:.env`, and in `-L 1,5:.env`.
        let ranges = parsed.values("L").filter(|_| !is_among(name, "blame annotate"));
        let objects =
            paths.words.iter().copied().filter(|word| !word.text.starts_with(":(") && !word.text.starts_with(":/"));
        for (word, is_range) in objects.map(|word| (word, false)).chain(ranges.map(|word| (word, true))) {
            for (colon, _) in word.text.match_indices(':').take(8) {
                let file = word.part(word.text.get(colon + 1..).unwrap_or_default());
                if is_range || file.text.starts_with("./") || file.text.starts_with("../") {
                    self.touch(&[Read], &file, at);
                } else if !file.text.is_empty() {
                    self.touch_in_repository(&file, at);
                }
                paths.is_narrowed = true;
            }
        }
        self.pathspecs(&[Read], &paths, prints, at);
        let prints_all = match name {
            "log" | "rev-list" | "whatchanged" | "reflog" => prints,
            // An object's id may be that of any file.
            "cat-file" => !parsed.has("t s e batch-check") && (parsed.operands.is_empty() || !paths.words.is_empty()),
            _ => is_among(name, "grep archive fast-export format-patch"),
        };
        if prints_all && !paths.is_narrowed {
            self.pathspec(&[Read], &Word::plain("."), Some(&paths.filter), at);
        } else if prints && !paths.is_narrowed {
            self.touch_working_folder(Read, at);
        }
    }

    /// With `opens_files` false, only names are looked at.
    fn pathspecs(&mut self, accesses: &[Access], paths: &Pathspecs<'_>, opens_files: bool, at: &Folders) {
        for word in &paths.words {
            self.pathspec(accesses, word, opens_files.then_some(&paths.filter), at);
        }
    }

    fn pathspec(&mut self, accesses: &[Access], word: &Word, filter: Option<&Filter>, at: &Folders) {
        let Some(mut filter) = filter.cloned() else { return self.touch_alone(accesses, word, at) };
        let mut word = word.clone();
        let magic = word.text.strip_prefix(":/").or(word.text.strip_prefix(":(top)"));
        let is_glob = word.kind == WordKind::Plain && word.text.contains(['*', '?', '[', '\\']);
        if let Some(file) = magic.filter(|_| accesses == [Read] && !is_glob) {
            return self.touch_in_repository(&word.part(&format!("./{file}")), at);
        } else if let Some(glob) = word.text.strip_prefix(":(glob)") {
            word = word.part(glob::folder_of(glob).unwrap_or("/"));
        } else if magic.is_some() || word.text.starts_with(":(") {
            word = Word::dynamic(&word.text);
        } else if is_glob {
            // Git's own stars match across folders.
            let name = word.text.rsplit('/').next().filter(|name| name.starts_with('*') && is_bare_name(name));
            let ending = name.and_then(|name| name.rsplit('*').next());
            filter.include.extend(ending.map(|ending| format!("*{ending}")));
            let pattern = word.text.replace('\\', "*");
            word = glob::folder_of(&pattern).map_or_else(|| Word::dynamic(&word.text), Word::plain);
        } else if let Some(file) = word.text.strip_prefix(':') {
            word = word.part(file.trim_start_matches(':'));
        }
        self.within(Some(FolderReach::Filtered(filter)), |reader| reader.touch(accesses, &word, at));
    }

    /// Reads a path that starts from the top folder of the repository.
    fn touch_in_repository(&mut self, file: &Word, at: &Folders) {
        self.touch(&[Read], file, at);
        for folder in at.iter().flatten() {
            if file.kind != WordKind::Dynamic && self.step(1 + file.text.len() / 256) {
                self.effects.read_in_repository.insert((folder.clone(), file.text.clone()));
            }
        }
    }

    /// The first operand is a repository, and the others are refs, or the folder of a clone.
    fn git_connects(&mut self, program: &mut Program, name: &str, parsed: &ParsedArgs<'_>, at: &Folders) {
        let repository = parsed.operands.first().or(parsed.values("repo").next()).filter(|_| name != "remote");
        let is_local = |word: &Word| word.text.starts_with(['/', '.']) || word.text.starts_with("file:");
        match repository {
            Some(word) if is_local(word) || is_address(&word.text) => {
                self.any_word(word, if name == "push" { &[Read, Write] } else { &[Read] }, at);
            }
            // It may be a folder as well as a remote's name.
            Some(word) if name == "clone" || word.looks_like_a_path() => self.touch(&[Read], word, at),
            _ => {}
        }
        let has_several = name == "clone" || parsed.has("multiple");
        for word in repository.into_iter().chain(parsed.operands.iter().filter(|_| has_several)) {
            self.remote_path(word, "22");
        }
        let is_told = repository.is_some_and(|word| is_address(&word.text));
        if !is_told || parsed.has("multiple all") || parsed.possible_values > 0 {
            self.effects.urls.insert(None);
        }
        if parsed.has("multiple") || parsed.possible_values > 0 {
            self.addresses(&parsed.operands);
        }
        if name == "clone" {
            program.writes = true;
            match parsed.operands.get(1..) {
                Some(folders @ [_, ..]) => self.touch_all(&[Write], folders, at),
                _ => self.touch_working_folder(Write, at),
            }
        }
    }

    /// A setting that can name a program, or change what a push does, is a write of the protected file that holds it.
    fn git_configures(&mut self, parsed: &ParsedArgs<'_>, at: &Folders) {
        let words: Vec<_> = parsed.operands.iter().map(|word| word.text.as_str()).collect();
        let is_harmless = match words.strip_prefix(&["set"]).or(words.strip_prefix(&["unset"])).unwrap_or(&words) {
            [key] => git_commands::is_harmless_setting(key, ""),
            [key, value] => !parsed.has("rename-section") && git_commands::is_harmless_setting(key, value),
            _ => false,
        };
        let file = match parsed.values("file").last() {
            Some(file) => return self.touch(&[Write], file, at),
            None if parsed.has("system") => Word::plain("/etc/gitconfig"),
            None if parsed.has("global") => {
                let file = if is_harmless { "." } else { ".gitconfig" };
                self.home.map_or_else(|| Word::dynamic("~"), |home| Word::plain(&format!("{home}/{file}")))
            }
            None if is_harmless => return,
            None => Word::plain(".git/config"),
        };
        self.touch_alone(&[Write], &file, at);
    }

    pub(super) fn addresses(&mut self, words: &[Word]) {
        let texts = words.iter().filter_map(Word::as_plain);
        let addresses = texts.filter(|text| is_address(text) && !text.contains(char::is_whitespace));
        self.effects.urls.extend(addresses.filter(|text| !text.starts_with("file:")).map(|text| Some(text.to_owned())));
    }
}
