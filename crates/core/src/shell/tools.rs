//! Programs that build, test, check and format a project, and those that start such programs.

use super::Access::{Read, Write};
use super::options::{OptionOrder, OptionValue, ParsedArgs, is_among};
use super::reach::FolderReach;
use super::word::{Word, WordKind};
use super::{CommandAnalyzer, Folders, Program, ProgramContext, aliases};

/// What a project tool does to files.
#[derive(Clone, Copy, PartialEq)]
enum ToolKind {
    /// It writes in the folder that it runs in.
    Builds,
    /// The same, but what it writes comes from a file that it is given.
    Unpacks,
    /// It rewrites the files that it is given, or else those in its folder.
    Formats,
    /// It reads the files that it is given.
    Checks,
}

/// A program that builds, tests, checks or formats a project.
#[derive(Clone, Copy)]
pub(crate) struct ProjectTool {
    kind: ToolKind,
    /// The options that name its folder, or a manifest in it.
    folder_options: &'static str,
    /// The subcommands with which it starts another program.
    runs: &'static str,
}

const MANIFEST_OPTIONS: &str = "--manifest-path -f --file --justfile";
const RUNNER_OPTIONS: &str = "directory|project|prefix|cwd|dir=d env-file=r with= with-requirements=r p|python|package= \
    from= extra= group= y|yes no-install no-sync no-project frozen locked isolated all-extras dev bun q|quiet s|silent \
    !c|call= !shell-mode";
/// After any other option, a word may be a file that a checking tool writes.
const CHECK_SWITCHES: &str =
    "-v -vv -vvv -q -qq -x -s -xv -xvs -xq -sv -vs -e -r -- --verbose --quiet --strict --check";

pub(crate) fn tool(name: &str) -> Option<ProjectTool> {
    use ToolKind::*;
    let (kind, folder_options, runs) = match name {
        "make" => (Builds, "-C --directory", ""),
        "ninja" | "meson" | "rake" | "go" => (Builds, "-C", ""),
        "cmake" => (Builds, "-B --build", ""),
        "cargo" => (Builds, "-C --manifest-path", ""),
        "npm" => (Builds, "-C --prefix", "exec x"),
        "pnpm" => (Builds, "-C --dir --prefix", "exec dlx"),
        "yarn" => (Builds, "--cwd", "exec dlx"),
        "bun" => (Builds, "--cwd", "x exec"),
        "uv" => (Builds, "--directory --project", "run"),
        "poetry" => (Builds, "-C --directory -P --project", "run"),
        "pipenv" | "pdm" | "hatch" | "pipx" => (Builds, "", "run"),
        "bundle" => (Builds, "", "exec"),
        "composer" => (Builds, "-d --working-dir", ""),
        "just" => (Builds, "-d --working-directory -f --justfile", ""),
        "gradle" | "gradlew" => (Builds, "-p --project-dir", ""),
        "mvn" | "mvnw" => (Builds, "-f --file", ""),
        "swift" => (Builds, "--package-path", ""),
        "terraform" | "tofu" => (Builds, "-chdir", ""),
        "patch" => (Unpacks, "-d --directory", ""),
        "unzip" => (Unpacks, "-d", ""),
        _ if is_among(name, BUILDERS) => (Builds, "", ""),
        _ if is_among(name, FORMATTERS) => (Formats, "", ""),
        _ if is_among(name, CHECKERS) => (Checks, "", ""),
        _ => return None,
    };
    Some(ProjectTool { kind, folder_options, runs })
}

const BUILDERS: &str = "tsc deno vite webpack rollup esbuild next turbo nx tox nox bazel dotnet mix sbt zig maturin \
    build sphinx-build mkdocs hugo ctest pre-commit coverage compileall";
const FORMATTERS: &str = "black isort ruff autopep8 autoflake yapf prettier eslint biome oxlint stylelint dprint gofmt \
    goimports golangci-lint rustfmt rubocop clang-format shfmt markdownlint codespell typos taplo";
const CHECKERS: &str = "pytest py.test unittest mypy pyright ty pylint flake8 pyflakes pycodestyle bandit py_compile \
    jest vitest mocha rspec phpunit shellcheck yamllint hadolint staticcheck pip pip3 cloc tokei";

/// Whether the program only starts another, which it may first install.
pub(crate) fn is_runner(name: &str) -> bool {
    is_among(name, "npx bunx pnpx uvx")
}

/// The value that a word gives to one of the options, and whether it is certain. An empty one is in the next word.
fn folder_value<'w>(option: &str, text: &'w str) -> Option<(&'w str, bool)> {
    let (name, value) = text.split_once('=').unwrap_or((text, ""));
    if option.len() > 2 {
        return (name.len() > 3 && option.starts_with(name)).then_some((value, name == option));
    }
    // As in `make -sC DIR`.
    let (switches, value) = text.strip_prefix('-')?.split_once(option.strip_prefix('-')?)?;
    let is_cluster = switches.len() <= 3 && switches.chars().all(|letter| letter.is_ascii_lowercase());
    is_cluster.then_some((value.trim_start_matches('='), switches.is_empty() && value.is_empty()))
}

impl CommandAnalyzer<'_> {
    pub(super) fn project_tool(
        &mut self,
        program: &mut Program,
        tool: ProjectTool,
        args: &[Word],
        setting: ProgramContext<'_>,
    ) {
        program.writes = true;
        let (mut at, mut words, mut is_moved) = (setting.at.clone(), Vec::<&Word>::new(), false);
        let (mut rest, mut has_options) = (args.iter(), true);
        while let Some(word) = rest.next() {
            if word.as_plain().is_some_and(|verb| is_among(verb, tool.runs)) && words.iter().all(|it| it.is_option()) {
                return self.runner(program, rest.as_slice(), ProgramContext { at: &at, ..setting });
            }
            has_options &= word.text != "--";
            let mut options = tool.folder_options.split_ascii_whitespace().filter(|_| has_options && word.is_option());
            let Some((option, (value, is_certain))) = options.find_map(|it| Some((it, folder_value(it, &word.text)?)))
            else {
                words.push(word);
                continue;
            };
            let folder = if value.is_empty() { rest.next().cloned() } else { Some(word.part(value)) };
            let Some(mut folder) = folder else { break };
            if is_among(option, MANIFEST_OPTIONS) {
                self.touch_alone(&[Read], &folder, &at);
                let (parent, name) = folder.text.split_at(folder.text.rfind('/').map_or(0, |slash| slash + 1));
                if name.trim_start_matches('.').contains('.') || name.eq_ignore_ascii_case("justfile") {
                    folder = folder.part(&format!("{parent}."));
                }
            }
            let entered = self.enter(&folder, &at);
            at = if is_certain || at.len() > 8 { entered } else { at.into_iter().chain(entered).collect() };
            is_moved = true;
        }
        let verb = words.iter().find(|word| !word.is_option()).map_or("", |word| word.text.as_str());
        if is_moved {
            let words: Vec<_> = words.iter().copied().cloned().collect();
            let first = aliases::possible_subcommands(&program.name, &words).first().and_then(|it| words.get(*it));
            program.subcommand = first.map(|word| word.text.clone()).unwrap_or_default();
        }
        let only_tells = matches!(words.as_slice(), [word] if is_among(&word.text, "--version --help version help"))
            || (is_among(&program.name, "npm pnpm yarn") && is_among(verb, "ls list view info why outdated"))
            || (program.name == "unzip" && words.first().is_some_and(|word| is_among(&word.text, "-l -p -t")));
        if program.name == "patch" {
            self.patched_files(args, None, ProgramContext { at: &at, ..setting });
        }
        match tool.kind {
            _ if only_tells => {}
            ToolKind::Unpacks if is_moved => self.touch(&[Write], &Word::plain("."), &at),
            ToolKind::Unpacks => self.touch_working_folder(Write, &at),
            ToolKind::Formats if words.iter().any(|word| !word.is_option() && word.looks_like_a_path()) => {}
            ToolKind::Builds | ToolKind::Formats => self.guessing(|reader| reader.touch_working_folder(Write, &at)),
            ToolKind::Checks => {}
        }
        // Tools differ in which of the two folders their other words start from.
        at.extend(setting.at.iter().cloned());
        self.guessing(|reader| reader.tool_words(tool.kind, &words, &at));
    }

    fn tool_words(&mut self, kind: ToolKind, words: &[&Word], at: &Folders) {
        let mut previous = "";
        for &word in words {
            let follows_option =
                previous.starts_with('-') && !previous.contains('=') && !is_among(previous, CHECK_SWITCHES);
            // pytest empties the folder that this option names.
            let is_emptied = previous.len() > 3 && "--basetemp".starts_with(previous);
            previous = &word.text;
            let is_operand =
                !word.is_option() && word.kind != WordKind::Dynamic && !word.text.contains(['=', '@', '<']);
            let is_url = word.text.contains("://") || word.text.starts_with("file:");
            let assigned = word.text.split_once('=').map(|(_, value)| value);
            if is_among(assigned.unwrap_or("?"), ". ./ ./...") && word.is_option() && !word.text.starts_with("--bas") {
                self.touch_working_folder(Read, at);
            } else if !is_operand || is_emptied || kind == ToolKind::Unpacks || is_url {
                self.any_word(word, &[Read, Write], at);
            } else {
                // Go writes `./...` for a folder with those below it, and pytest `FILE::TEST` for a test.
                let file = word.text.strip_suffix("/...").unwrap_or(&word.text);
                let file = word.part(file.split("::").next().unwrap_or_default());
                self.within(Some(FolderReach::FolderAlone), |reader| reader.any_word(&file, &[Read], at));
                let is_written = kind != ToolKind::Checks || follows_option;
                if is_written && !file.text.contains('\\') && (file.looks_like_a_path() || kind == ToolKind::Formats) {
                    self.write_unless_here(&file, at);
                }
            }
        }
    }

    /// As in `npx eslint .` and `uv run pytest`.
    pub(super) fn runner(&mut self, program: &mut Program, args: &[Word], setting: ProgramContext<'_>) {
        program.writes = true;
        let parsed = ParsedArgs::parse(&[RUNNER_OPTIONS], OptionOrder::First, args);
        let is_text = parsed.operands.first().is_some_and(|name| name.text.contains(char::is_whitespace));
        if parsed.is_opaque || is_text {
            return self.opaque(program);
        }
        if parsed.has_unknown() {
            for position in aliases::possible_subcommands("", args) {
                if let Some([name, args @ ..]) = args.get(position..).filter(|_| self.step(args.len())) {
                    self.alias(&name.text, args, setting);
                }
            }
            return self.unknown(program, args, setting.at);
        }
        self.option_files(program, &parsed, setting.at);
        self.touch_all(&[Read, Write], &parsed.possible_operands, setting.at);
        let mut at = setting.at.clone();
        for option in &parsed.options {
            match (option.takes, &option.value) {
                (OptionValue::Folder, Some(folder)) if at.len() <= 8 => at.extend(self.enter(folder, setting.at)),
                (OptionValue::Folder, _) => drop(at.insert(None)),
                (OptionValue::Text, Some(package)) => self.addresses(std::slice::from_ref(package)),
                _ => {}
            }
        }
        self.start_from_package(program, &parsed.operands, ProgramContext { at: &at, reads_pipe: false, ..setting });
    }

    /// The context of a build is passed as a build tool's folder is. A container can open all that is mounted in it.
    pub(super) fn docker(&mut self, program: &mut Program, args: &[Word], at: &Folders) {
        let builds = args.iter().take(2).any(|word| word.text == "build");
        let (here, others): (Vec<_>, Vec<_>) =
            args.iter().cloned().partition(|word| builds && is_among(&word.text, ". ./"));
        if !here.is_empty() {
            self.touch_working_folder(Read, at);
        }
        self.unknown(program, &others, at);
        let parsed = ParsedArgs::parse(&["v|volume= mount="], OptionOrder::Anywhere, args);
        for mount in parsed.values("volume mount") {
            // As in `SOURCE:TARGET:ro` and `src=SOURCE,dst=TARGET,readonly`.
            let mut fields = mount.text.split(',');
            let last = if mount.text.contains(':') { mount.text.split(':').nth(2) } else { fields.clone().next_back() };
            let is_read_only = last.is_some_and(|last| is_among(last, "ro ro,z ro,Z readonly readonly=true"));
            let source = fields.find_map(|field| field.strip_prefix("source=").or(field.strip_prefix("src=")));
            let source = source.or(mount.text.split_once(':').map(|(source, _)| source));
            // Any other source is the name of a volume.
            if let Some(source) = source.filter(|source| source.starts_with(['/', '.'])) {
                self.touch(if is_read_only { &[Read] } else { &[Read, Write] }, &mount.part(source), at);
            }
        }
    }
}
