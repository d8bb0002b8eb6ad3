//! What common programs do with their arguments. Any other program may read and write all that it names.
//!
//! The tables of options have the form that [`super::options`] describes.

use super::Access::{self, Delete, List, Read, Write};
use super::options::is_among;

/// What a known program does with its options and operands.
#[derive(Clone, Copy)]
pub(crate) struct ProgramUsage<'a> {
    /// What it does to each operand.
    pub operands: &'static [Access],
    /// How many operands come first that are no paths, as the mode of `chmod` does.
    pub skip: usize,
    /// Whether the last of several operands is a destination.
    pub has_destination: bool,
    pub options: &'a str,
    /// The options that differ in the BSD program of this name, which macOS has.
    pub bsd_options: &'static str,
    /// Whether its first operand is a pattern or a script, unless `-e` or `-f` gives that.
    pub has_script: bool,
    /// Whether it works on the current folder when no operand is given.
    pub defaults_here: bool,
    /// Whether it can reach into a folder that it is given.
    pub enters_folders: bool,
}

pub(crate) const READS: ProgramUsage<'static> = ProgramUsage {
    operands: &[Read],
    skip: 0,
    has_destination: false,
    options: "",
    bsd_options: "",
    has_script: false,
    defaults_here: false,
    enters_folders: true,
};
const PRINTS: ProgramUsage<'static> = ProgramUsage { enters_folders: false, ..READS };
const TAKES_TEXT: ProgramUsage<'static> = ProgramUsage { operands: &[], ..READS };
const LISTS: ProgramUsage<'static> = ProgramUsage { operands: &[List], defaults_here: true, ..READS };
const WRITES: ProgramUsage<'static> = ProgramUsage { operands: &[Write], ..READS };
const REWRITES: ProgramUsage<'static> = ProgramUsage { operands: &[Read, Write], ..READS };
const DELETES: ProgramUsage<'static> = ProgramUsage { operands: &[Delete], ..READS };
const INSPECTS: ProgramUsage<'static> = ProgramUsage { operands: &[List], ..READS };

impl ProgramUsage<'static> {
    /// The same with this table of options.
    const fn with(self, options: &'static str) -> Self {
        Self { options, ..self }
    }

    /// The same with the options that differ on BSD.
    const fn on_bsd(self, bsd_options: &'static str) -> Self {
        Self { bsd_options, ..self }
    }
}

const GREP: &str = "e|regexp= f|file=r A|after-context= B|before-context= C|context= m|max-count= d|directories= \
    D|devices= X= include= exclude= exclude-dir= include-dir= exclude-from=r label= binary-files= group-separator= \
    color|colour=? r|recursive R|dereference-recursive i|ignore-case v|invert-match n|line-number c|count \
    l|files-with-matches L|files-without-match o|only-matching q|quiet|silent w|word-regexp x|line-regexp a|text \
    E|extended-regexp F|fixed-strings P|perl-regexp H|with-filename h|no-filename null z|null-data binary line-buffered";
const RG: &str = "e|regexp= f|file=r A|after-context= B|before-context= C|context= m|max-count= g|glob= iglob= t|type= \
    T|type-not= type-add= type-clear= j|threads= M|max-columns= r|replace= E|encoding= d|max-depth|maxdepth= \
    max-filesize= color= colors= sort= sortr= engine= context-separator= field-context-separator= \
    field-match-separator= path-separator= dfa-size-limit= regex-size-limit= hyperlink-format= generate= pre-glob= \
    ignore-file=r !pre= !hostname-bin= .|hidden u|unrestricted no-ignore files L|follow n|line-number i|ignore-case \
    S|smart-case s|case-sensitive F|fixed-strings l|files-with-matches files-without-match c|count count-matches \
    o|only-matching q|quiet v|invert-match w|word-regexp x|line-regexp U|multiline multiline-dotall P|pcre2 a|text \
    H|with-filename heading column json stats trim vimgrep null pretty passthru type-list glob-case-insensitive";
const AG: &str = "A|after=? B|before=? C|context=? G|file-search-regex= g= m|max-count= ignore= ignore-dir= depth= \
    p|path-to-ignore=r W|width= !pager= hidden u|unrestricted U|skip-vcs-ignores a|all-types t|all-text i|ignore-case \
    l|files-with-matches Q|literal w|word-regexp nocolor nogroup";
const SED: &str = "e|expression= !f|file=r i|in-place=? l|line-length= n|quiet|silent E|r|regexp-extended s|separate \
    z|null-data u|unbuffered posix sandbox follow-symlinks version help";
const AWK: &str =
    "F|field-separator= v|assign= !f|file=r !e|source= !E|exec=r !i|include= !l|load= !d !o !p !D !W= version";
const JQ: &str = "!f|from-file !L|library-path= arg== argjson== slurpfile==r rawfile==r indent= r|raw-output \
    c|compact-output s|slurp n|null-input e|exit-status S|sort-keys R|raw-input j|join-output tab args jsonargs";
const SORT: &str = "k|key= t|field-separator= S|buffer-size= o|output=w T|temporary-directory=w random-source=r \
    !compress-program= !files0-from=r";
const DIFF: &str = "r|recursive x|exclude= X|exclude-from=r from-file=r to-file=r L|label= I|ignore-matching-lines= \
    U= C= W|width= unified=? color=? brief";
const CP: &str = "!t|target-directory= S|suffix= !s|symbolic-link !l|link !parents r|R|recursive f|force \
    a|archive i n p u v";
const MV_AND_LN: &str = "!t|target-directory= S|suffix= f|force i n s u v";

/// `name` is without the `g` that GNU programs have on macOS.
pub(crate) fn usage(name: &str) -> Option<ProgramUsage<'static>> {
    Some(match name {
        ":" | "true" | "false" | "echo" | "pwd" | "sleep" | "seq" | "expr" | "tr" | "basename" | "dirname"
        | "which" | "type" | "whoami" | "id" | "uname" | "nproc" | "yes" | "exit" | "return" | "wait" | "break"
        | "continue" | "shift" => TAKES_TEXT,
        "printf" => TAKES_TEXT.with("!v="),
        "date" => TAKES_TEXT.with("d|date= I|iso-8601=? rfc-3339= !s|set= f|file=r r|reference=r").on_bsd("f= v= z= j"),
        "cat" | "tac" | "rev" | "cmp" | "comm" | "strings" | "fold" | "expand" | "zcat" | "cksum" => PRINTS,
        "nl" => PRINTS.with("b|body-numbering= s|number-separator= w|number-width= v= n="),
        "od" => PRINTS.with("A|address-radix= t|format= N|read-bytes= j|skip-bytes="),
        "hexdump" => PRINTS.with("e|format= f|format-file=r n|length= s|skip="),
        "paste" => PRINTS.with("d|delimiters="),
        "column" => PRINTS.with("s|separator= c="),
        "base64" => PRINTS.with("w|wrap= d|decode").on_bsd("i|input=r o|output=w b|break="),
        "head" | "tail" => PRINTS.with("n|lines= c|bytes="),
        "cut" => PRINTS.with("b|bytes= c|characters= d|delimiter= f|fields= output-delimiter="),
        "wc" => PRINTS.with("!files0-from=r"),
        "md5sum" | "sha1sum" | "sha256sum" | "sha512sum" | "shasum" | "md5" => PRINTS.with("!c|check"),
        "file" => PRINTS.with("!f|files-from=r !C|compile !m|magic-file=r").on_bsd("!M=r"),
        "sort" => PRINTS.with(SORT),
        "uniq" => ProgramUsage { has_destination: true, ..PRINTS.with("f|skip-fields= s|skip-chars= w|check-chars=") },
        "diff" => READS.with(DIFF),
        "jq" => ProgramUsage { has_script: true, ..PRINTS.with(JQ) },
        "grep" | "egrep" | "fgrep" => ProgramUsage { has_script: true, ..READS.with(GREP).on_bsd("context=?") },
        "rg" => ProgramUsage { has_script: true, defaults_here: true, ..READS.with(RG) },
        "ag" => ProgramUsage { has_script: true, defaults_here: true, ..READS.with(AG) },
        "sed" => ProgramUsage { has_script: true, ..PRINTS.with(SED).on_bsd("in-place=? i|I|in-place= l") },
        "awk" | "mawk" => ProgramUsage { has_script: true, ..PRINTS.with(AWK) },
        "ls" => LISTS.with("ignore= hide= color=? sort= time-style= R|recursive a|all"),
        "du" => LISTS.with("d|max-depth= exclude= X|exclude-from=r !files0-from=r").on_bsd("I="),
        "tree" => LISTS.with("L= I= P= o=w !R !fromfile infofile=r hintro=r houtro=r"),
        "stat" => INSPECTS.with("c|format= printf=").on_bsd("f= t="),
        "realpath" | "readlink" | "df" => INSPECTS,
        "test" => INSPECTS.with("!v"),
        "touch" => WRITES.with("d|date= t= r|reference=r").on_bsd("A="),
        "tee" => WRITES.with("a|append"),
        "truncate" => WRITES.with("s|size= r|reference=r"),
        "mkdir" => WRITES.with("m|mode= p|parents"),
        "chmod" | "chown" | "chgrp" => ProgramUsage { skip: 1, ..REWRITES.with("R|recursive reference=r") },
        "cp" => ProgramUsage { has_destination: true, ..READS.with(CP).on_bsd("S") },
        "mv" | "ln" => ProgramUsage { has_destination: true, ..REWRITES.with(MV_AND_LN) },
        "rm" | "rmdir" | "unlink" => DELETES.with("r|R|recursive f|force d|dir v|verbose no-preserve-root"),
        "shred" => DELETES.with("f|force n|iterations= s|size= random-source=r"),
        _ => return None,
    })
}

/// The usual name of a GNU program that is installed with a `g` before it, as in `gsed`.
pub(crate) fn without_gnu_prefix(name: &str) -> Option<&str> {
    const PREFIXED: &str = "awk sed grep find tar make cat head tail sort cut wc base64 date stat ls cp mv ln rm xargs \
        timeout env";
    name.strip_prefix('g').filter(|name| is_among(name, PREFIXED))
}

/// Whether the BSD program of this name, too, takes options after its operands.
pub(crate) fn takes_options_anywhere(name: &str) -> bool {
    is_among(name, "grep egrep fgrep rg ag jq sort diff tree base64 file")
}
