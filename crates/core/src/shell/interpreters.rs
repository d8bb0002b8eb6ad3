//! Interpreters, which read the script that they run.

use super::Access::{Read, Write};
use super::options::{GivenOption, OptionOrder, ParsedArgs, is_among};
use super::tools::{self, ProjectTool};
use super::word::{Word, WordKind};
use super::{CommandAnalyzer, Program, ProgramContext};

const PYTHON: &str = "!c= !i m= W= X= V|version h|help u B E I O S s b q v P";
const NODE: &str = "!e|eval= !p|print !i|interactive r|require= import= loader= experimental-loader= env-file=r \
    input-type= C|conditions= v|version h|help test c|check watch no-warnings enable-source-maps trace-warnings";
const PERL: &str = "!e= !E= I= !M= !m= i=? l 0 !F=? v|version h|help w n p a c T";
const RUBY: &str = "!e= I= r= !C= i=? v|version h|help w n p a c";
const PHP: &str = "!r= !B= !R= !E= !a f=r d= c=r v|version h|help l";
const OTHERS: &str = "!e= !E= !i v|version h|help";
const SCRIPT_ENDINGS: [&str; 11] = [".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".tsx", ".pl", ".rb", ".php", ".lua"];

/// The options of the interpreter with this name.
pub(crate) fn options(name: &str) -> Option<&'static str> {
    Some(match name.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.') {
        "python" | "pypy" => PYTHON,
        "node" | "nodejs" | "bun" | "deno" | "tsx" | "ts-node" => NODE,
        "perl" => PERL,
        "ruby" => RUBY,
        "php" => PHP,
        "lua" | "Rscript" | "rscript" | "osascript" => OTHERS,
        _ => return None,
    })
}

fn is_script(word: &Word) -> bool {
    !word.is_option() && SCRIPT_ENDINGS.iter().any(|ending| word.text.ends_with(ending))
}

fn is_input(word: &Word) -> bool {
    word.text == "-" || word.text.starts_with("/dev/") || word.text.starts_with("/proc/")
}

/// The code that an option or a here-document gives, if it is fixed and the interpreter gets nothing else.
fn code_in<'a>(parsed: &'a ParsedArgs<'_>, setting: ProgramContext<'a>) -> Option<&'a str> {
    let gives_code = |option: &&GivenOption<'_>| option.is("c e eval print");
    let options: Vec<_> = parsed.options.iter().filter(gives_code).collect();
    let operands = parsed.operands.as_slice();
    match options.as_slice() {
        _ if parsed.has("m M i interactive") => None,
        [] if operands.iter().all(|word| word.text == "-") => setting.here_document,
        // `node -p CODE` is a switch and an operand.
        [option] if option.value.is_none() && option.is("print") && operands.len() == 1 => operands.first()?.as_plain(),
        [option] if operands.is_empty() => option.value.as_ref()?.as_plain(),
        _ => None,
    }
}

impl CommandAnalyzer<'_> {
    pub(super) fn interpreter(
        &mut self,
        program: &mut Program,
        name: &str,
        table: &str,
        args: &[Word],
        setting: ProgramContext<'_>,
    ) {
        program.writes = true;
        // Python's own options end with `-m MODULE`.
        let module = args.iter().position(|word| word.text == "-m").filter(|_| table == PYTHON);
        let (own, after) = args.split_at(module.map_or(args.len(), |position| args.len().min(position + 2)));
        let parsed = ParsedArgs::parse(&[table], OptionOrder::First, own);
        let operands = [parsed.operands.as_slice(), after].concat();
        let script = operands.first();
        // What looks like the script may be the value of an option that is not known, with more options after it.
        let is_uncertain = parsed.has_unknown() && !script.is_some_and(is_script);
        let later_code = is_uncertain && ParsedArgs::parse(&[table], OptionOrder::Anywhere, args).is_opaque;
        let module = parsed.values("m").next().filter(|_| table == PYTHON);
        let needs_script = !(parsed.has("version help test") || (table == PHP && parsed.has("f")));
        let runs_input =
            module.is_none() && (script.map_or(needs_script, is_input) || (is_uncertain && setting.has_input));
        let loaded: Vec<_> = parsed.values("require import loader experimental-loader I").collect();
        let loads_code = loaded.iter().any(|module| module.text.to_ascii_lowercase().contains("data:"));
        self.option_files(program, &parsed, setting.at);
        if parsed.is_opaque || later_code || runs_input || loads_code || !parsed.possible_operands.is_empty() {
            let edits = (table == PERL || table == RUBY) && parsed.has("i");
            self.named_files(if edits { &[Read, Write] } else { &[Read] }, &operands, setting.at);
            let is_certain =
                !later_code && !loads_code && !edits && loaded.is_empty() && parsed.possible_operands.is_empty();
            let code = code_in(&parsed, setting).filter(|_| is_certain && self.harness.confined_to.is_none());
            if code.is_some_and(|code| self.inline_code(code, setting.at)) {
                return self.mark_inline_code(program);
            }
            return self.opaque(program);
        }
        for loaded in loaded.into_iter().filter(|module| module.looks_like_a_path()) {
            self.any_word(loaded, &[Read], setting.at);
        }
        if let Some(module) = module {
            self.alias(module.text.trim_end_matches(".__main__"), &operands, setting);
            return match tools::tool(&module.text) {
                Some(tool) => self.project_tool(program, tool, &operands, setting),
                None => self.unknown(program, &operands, setting.at),
            };
        }
        let Some((script, args)) = operands.split_first() else { return };
        if let Some(tool) = tools::tool(name).filter(|_| !is_script(script)) {
            return self.bun_or_deno(program, tool, &[own, after].concat(), setting);
        }
        if script.kind == WordKind::Dynamic || is_uncertain {
            return self.unknown(program, &operands, setting.at);
        }
        self.any_word(script, &[Read], setting.at);
        self.unknown(program, args, setting.at);
    }

    /// `bun` and `deno` have subcommands too.
    fn bun_or_deno(&mut self, program: &mut Program, tool: ProjectTool, args: &[Word], setting: ProgramContext<'_>) {
        let gives_code = |word: &Word| is_input(word) || is_among(&word.text, "eval repl -e --eval --print");
        let script = args.iter().position(is_script).filter(|_| args.first().is_some_and(|verb| verb.text == "run"));
        if args.iter().take(script.unwrap_or(args.len())).any(gives_code) {
            return self.opaque(program);
        }
        match script.and_then(|position| args.split_at_checked(position)) {
            Some((own, [script, args @ ..]))
                if own.iter().skip(1).all(|word| word.is_option() && !word.text.starts_with("--cwd")) =>
            {
                self.unknown(program, own, setting.at);
                self.any_word(script, &[Read], setting.at);
                self.unknown(program, args, setting.at);
            }
            _ => self.project_tool(program, tool, args, setting),
        }
    }
}
