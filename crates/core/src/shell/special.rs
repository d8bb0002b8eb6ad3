//! Common programs whose arguments follow rules of their own.

use super::Access::{Delete, Read, Write};
use super::options::{OptionOrder, ParsedArgs, is_among, starts_plainly};
use super::reach::FolderReach;
use super::word::{Word, WordKind};
use super::{CommandAnalyzer, Folders, Program, ProgramContext, search};
use crate::paths::patch::Patch;

const TAR: &str = "c|create r|append u|update A|catenate|concatenate delete x|extract|get t|list d|diff|compare \
    f|file= C|directory=d exclude= X|exclude-from=r g|listed-incremental=w index-file=w add-file=r O|to-stdout \
    h|dereference anchored no-wildcards strip-components= b|blocking-factor= H|format= N|newer= K= V|label= owner= \
    group= mode= mtime= sort= z|gzip j|bzip2 J|xz zstd v|verbose exclude-vcs wildcards P|absolute-names \
    transform|xform= !T|files-from=r !I|use-compress-program= !F|info-script|new-volume-script= !to-command= \
    !checkpoint-action= checkpoint=? !rsh-command= !rmt-command= !remove-files !one-top-level=?";
const BSD_TAR: &str = "H L s=";
/// The letters that take a value in `tar czf FILE`.
const TAR_VALUED: &str = "fCTXbIHKNVgF";
pub(super) const GH: &str = "F|field|body-file|notes-file= f|raw-field= input=r T|template= env-file=r recover=r D|dir=w q|jq= json= R|repo= \
    b|body= t|title= H|header|head= X|method= B|base= l|label= L|limit= S|search= n|name= hostname= paginate log \
    log-failed web watch draft fill squash merge rebase auto admin delete-branch comments";

impl CommandAnalyzer<'_> {
    pub(super) fn tar(&mut self, program: &mut Program, args: &[Word], start: &Folders) {
        let args = with_dashes(args);
        let is_bsd = self.is_macos() && program.name != "gtar";
        let parsed = ParsedArgs::parse(&[if is_bsd { BSD_TAR } else { "" }, TAR], OptionOrder::Anywhere, &args);
        (program.options, program.writes) = (parsed.spellings(), true);
        self.option_files(program, &parsed, start);
        let packs = parsed.has("create append update catenate delete");
        let unpacks = parsed.has("extract") && !parsed.has("to-stdout");
        let may_be_option = |word: &Word| word.kind == WordKind::Dynamic;
        if parsed.is_opaque || parsed.open_words().any(may_be_option) || (unpacks && parsed.has("P transform s")) {
            self.opaque(program);
        }
        for archive in parsed.values("file").filter(|archive| archive.text != "-") {
            self.touch(if packs { &[Write] } else { &[Read] }, archive, start);
            if archive.text.split('/').next().is_some_and(|name| name.contains(':')) {
                self.effects.urls.insert(None);
            }
        }
        // Each `-C` holds for the operands after it.
        let mut changes = parsed.options.iter().filter(|option| option.is("directory")).peekable();
        let mut at = start.clone();
        for (position, word) in parsed.operands.iter().map(Some).chain([None]).enumerate() {
            while let Some(folder) = changes.next_if(|option| option.position <= position) {
                at = folder.value.as_ref().map_or_else(|| at.clone(), |folder| self.enter(folder, &at));
                if unpacks {
                    self.touch(&[Write], &Word::plain("."), &at);
                }
            }
            match word {
                Some(word) if unpacks => self.touch(&[Write], word, &at),
                Some(word) if packs || parsed.has("diff") => {
                    let reach = FolderReach::Filtered(search::tar(&parsed, position));
                    // To BSD's tar, `@FILE` is another archive to copy from.
                    let file = word.part(word.text.strip_prefix('@').filter(|_| is_bsd).unwrap_or(&word.text));
                    self.within(Some(reach), |reader| reader.touch(&[Read], &file, &at));
                }
                _ => {}
            }
        }
        self.touch_all(&[Read], &parsed.possible_operands, &at);
        if unpacks && !parsed.has("directory") {
            self.touch_working_folder(Write, start);
        }
    }

    pub(super) fn dd(&mut self, program: &mut Program, args: &[Word], at: &Folders) {
        program.writes = true;
        for word in args {
            match word.text.split_once('=') {
                _ if word.kind == WordKind::Dynamic => self.touch(&[Read, Write], word, at),
                Some(("if", file)) => self.touch(&[Read], &word.part(file), at),
                Some(("of", file)) => self.touch(&[Write], &word.part(file), at),
                _ => {}
            }
        }
    }

    /// Most words of GitHub's CLI are numbers, names, text and the paths of its API.
    pub(super) fn gh(&mut self, program: &mut Program, args: &[Word], at: &Folders) {
        let word = |position: usize| args.get(position).and_then(Word::as_plain).unwrap_or_default();
        let (group, verb) = (word(0), word(1));
        let takes_text = is_among(group, "api pr issue run workflow search label status browse")
            || (is_among(group, "repo release auth") && is_among(verb, "view list status"));
        if !takes_text {
            return self.unknown(program, args, at);
        }
        program.writes = true;
        // In the other commands these letters are switches, and must not hide the next option.
        let switches = if group == "pr" && verb != "list" { "f" } else { "" };
        let parsed = ParsedArgs::parse(&[switches, GH], OptionOrder::Anywhere, args);
        let formats_output = verb != "create";
        for option in &parsed.options {
            let Some(value) = option.value.as_ref().filter(|value| value.text != "-") else { continue };
            if option.is("field") && is_among(group, "api workflow") {
                let file =
                    value.text.split_once("=@").map(|(_, file)| value.part(file)).filter(|file| file.text != "-");
                let file = file.or((value.kind == WordKind::Dynamic).then(|| value.clone()));
                self.touch_all(&[Read], &file, at);
            } else if option.is("field input env-file recover") || (option.is("template") && !formats_output) {
                self.touch(&[Read], value, at);
            } else if option.is("dir") {
                self.touch(&[Write], value, at);
            } else if value.is_option() && value.text.starts_with("-F") || value.text.starts_with("--body-file") {
                self.opaque(program);
            }
        }
        // A variable may give one of the options above.
        let variables = parsed.open_words().filter(|word| word.kind == WordKind::Dynamic && !starts_plainly(word));
        self.touch_all(&[Read, Write], variables, at);
        self.addresses(&parsed.operands);
        if verb == "checkout" || (verb == "download" && !parsed.has("dir")) {
            self.touch_working_folder(Write, at);
        }
    }

    /// The files that a unified diff in a here-document changes. `default_strip` is the program's `-p` when none is
    /// given, and `None` leaves only a file's name.
    pub(super) fn patched_files(&mut self, args: &[Word], default_strip: Option<usize>, setting: ProgramContext<'_>) {
        let parsed = ParsedArgs::parse(&["p|strip= d= i="], OptionOrder::Anywhere, args);
        let strip = parsed.values("strip").last().map_or(default_strip, |count| count.text.parse().ok());
        let mut previous = "";
        for line in setting.here_document.unwrap_or_default().lines() {
            let headers = previous.strip_prefix("--- ").zip(line.strip_prefix("+++ "));
            previous = line;
            let mut files = Vec::new();
            for header in headers.into_iter().flat_map(|(old, new)| [old, new]) {
                let name = header.split('\t').next().unwrap_or_default().trim_end();
                let file = match strip {
                    _ if name.starts_with('"') || name == "/dev/null" => Some(name),
                    Some(count) => name.splitn(count.saturating_add(1), '/').last(),
                    None => name.rsplit('/').next(),
                };
                files.extend(file);
            }
            let moves = ["rename from ", "rename to ", "copy from ", "copy to "];
            files.extend(moves.iter().find_map(|start| line.strip_prefix(start)));
            for file in files {
                // A name in quotes has escapes in it.
                let file = if file.starts_with('"') { Word::dynamic(file) } else { Word::plain(file) };
                self.touch(&[Read, Write], &file, setting.at);
            }
        }
    }

    /// Codex applies a patch that is given to this command, as an argument or as a here-document.
    pub(super) fn apply_patch(&mut self, program: &mut Program, args: &[Word], setting: ProgramContext<'_>) {
        program.writes = true;
        let text = args.first().map_or(setting.here_document, Word::as_plain);
        let Some(Patch { writes, reads, deletes }) = text.and_then(|text| Patch::parse(text).ok()) else {
            return self.opaque(program);
        };
        for (access, files) in [(Write, writes), (Read, reads), (Delete, deletes)] {
            files.iter().for_each(|file| self.touch(&[access], &Word::plain(file), setting.at));
        }
    }
}

/// Turns `tar czf FILE` into `tar -c -z -f FILE`.
fn with_dashes(args: &[Word]) -> Vec<Word> {
    let bundled = args.split_first().filter(|(first, _)| first.kind == WordKind::Plain && !first.is_option());
    let Some((letters, rest)) = bundled else { return args.to_vec() };
    let (mut words, mut rest) = (Vec::new(), rest.iter().cloned());
    for letter in letters.text.chars().take(64) {
        words.push(Word::plain(&format!("-{letter}")));
        if TAR_VALUED.contains(letter) {
            words.extend(rest.next());
        }
    }
    words.extend(rest);
    words
}
