//! Git's subcommands: their options, and what each does with its operands.

use super::options::{ParsedArgs, is_among};
use super::word::WordKind;
use crate::text::matches_stars;

/// What a git subcommand does with its operands.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum GitEffect {
    /// Its operands are revisions and names, as those of `git branch --list` are.
    ListsRefs,
    /// It shows the names of files, as `git status` does.
    ListsFiles,
    PrintsFiles,
    WritesPatches,
    /// It changes refs, and perhaps files of its own choice, as `git rebase` does.
    ChangesRefs,
    ChangesIndex,
    /// It copies files into the repository, as `git add` does.
    StoresFiles,
    RestoresFiles,
    DeletesFiles,
    Connects {
        changes_refs: bool,
    },
    Configures,
    Unknown,
}

impl GitEffect {
    /// Whether it writes in the repository that it runs in.
    pub(crate) fn writes(self) -> bool {
        !matches!(self, Self::ListsRefs | Self::ListsFiles | Self::PrintsFiles | Self::Connects { changes_refs: false })
    }
}

const EVERYWHERE: &str =
    "!upload-pack= !receive-pack= !exec= pathspec-from-file=r output=w format= color=? sort= quiet verbose";
const HISTORY: &str = "p|u|patch s|no-patch U|unified=? output=w O=r S= G= L= I= n|max-count= skip= since|after= \
    until|before= author= committer= grep= pretty=? date= diff-filter= exclude= src-prefix= dst-prefix= relative=? \
    M|find-renames=? C|find-copies=? B=? word-diff=? color-words=? word-diff-regex= diff-merges= patch-with-stat \
    patch-with-raw remerge-diff cc dd binary stat=? numstat shortstat name-only name-status ext-diff no-index \
    oneline graph all decorate=? cached staged follow reverse first-parent merges check \
    contents=r ignore-revs-file=r ignore-rev= !stdin !stdin-paths branches=? tags=? remotes=? left-right count";
const COMMIT: &str = "m|message= F|file=r t|template=r C|reuse-message= c|reedit-message= author= date= fixup= squash= \
    trailer= cleanup= S|gpg-sign=? u|untracked-files=? a|all n|no-verify verify amend allow-empty no-edit s|signoff";
const PUSH: &str = "f|force force-with-lease=? force-if-includes mirror d|delete prune u|set-upstream n|dry-run \
    no-verify verify all|branches tags follow-tags atomic porcelain progress o|push-option= repo= \
    recurse-submodules= signed=? q|quiet v|verbose";
const FETCH: &str = "f|force p|prune all multiple t|tags unshallow depth= deepen= shallow-since= shallow-exclude= \
    refmap= filter= j|jobs=? o|server-option= negotiation-tip= s|strategy= X|strategy-option= r|rebase=? ff-only ff \
    autostash dry-run progress recurse-submodules=? heads refs symref exit-code";
const CLONE: &str = "!u|upload-pack= !c|config= !template=r b|branch= o|origin= depth= filter= j|jobs= reference=r \
    reference-if-able=r separate-git-dir=w shallow-since= shallow-exclude= !bundle-uri= single-branch bare mirror \
    recursive recurse-submodules=? shallow-submodules sparse progress";
const MERGE: &str = "s|strategy= X|strategy-option= m|message= F|file=r onto= S|gpg-sign=? i|interactive no-verify \
    verify abort continue skip squash ff-only autostash autosquash";
const BRANCH: &str = "l|list d|delete D m|move M c|copy C f|force u|set-upstream-to= unset-upstream edit-description \
    a|all r|remotes show-current contains=? no-contains=? merged=? no-merged=? points-at= v|verbose";
const TAG: &str = "l|list d|delete f|force a|annotate m|message= F|file=r ref= u|local-user= n=? contains=? no-contains=? \
    merged=? no-merged=? points-at=";
const GREP: &str = "!O|open-files-in-pager=? e= f=r A|after-context= B|before-context= C|context= m|max-count= \
    max-depth= threads= no-index no-exclude-standard untracked cached line-number ignore-case";
const CONFIG: &str = "f|file=r blob= t|type= default= comment= global system local l|list get get-all get-regexp \
    get-urlmatch unset unset-all add replace-all remove-section rename-section e|edit";

/// The tables of a subcommand's options.
pub(crate) fn options(command: &str) -> [&'static str; 3] {
    let own = match command {
        "blame" | "annotate" => "S=r s p n",
        "shortlog" => "n s",
        "format-patch" => "o|output-directory=w n stdout",
        "archive" => "o|output=w prefix= !remote= add-file=r",
        "cat-file" => "p batch=? batch-check=?",
        "commit" => COMMIT,
        "push" | "send-pack" => PUSH,
        "fetch" | "pull" | "ls-remote" => FETCH,
        "clone" => CLONE,
        "rebase" => "!x|exec= m|merge f|force-rebase",
        "cherry-pick" | "revert" => "m|mainline= s|signoff",
        "branch" => BRANCH,
        "tag" | "notes" => TAG,
        "grep" => GREP,
        "config" => CONFIG,
        "add" | "stage" => "f|force A|all u|update p|patch n|dry-run",
        "checkout" => "b= B= orphan= f|force p|patch t|track=? detach ours theirs",
        "checkout-index" => "a|all prefix=w !stdin",
        "switch" => "c|create= C|force-create= orphan= f|force|discard-changes t|track=? d|detach",
        "restore" => "s|source= S|staged W|worktree p|patch ours theirs",
        "reset" => "hard soft mixed merge keep p|patch",
        "stash" => "m|message= u|include-untracked a|all k|keep-index p|patch",
        "clean" => "f|force n|dry-run e|exclude= d x X",
        "rm" | "mv" => "f|force r cached n|dry-run",
        "worktree" => "b= B= reason= f|force",
        "init" => "b|initial-branch= !template=r separate-git-dir=w",
        "apply" | "am" => "directory=w !unsafe-paths include= exclude= check stat",
        "ls-files" => "x|exclude= X|exclude-from=r exclude-standard others cached",
        "status" => "u|untracked-files=? s|short b|branch porcelain=?",
        "remote" => "mirror=? v|verbose",
        "symbolic-ref" | "update-ref" => "m= d|delete short",
        _ => "",
    };
    let shared = match command {
        "merge" | "rebase" | "cherry-pick" | "revert" => MERGE,
        _ if is_among(command, PRINTING) && !is_among(command, "grep cat-file archive") => HISTORY,
        "format-patch" | "reflog" => HISTORY,
        _ => "",
    };
    [own, shared, EVERYWHERE]
}

const PRINTING: &str = "diff show log whatchanged shortlog rev-list blame annotate grep cat-file archive diff-tree \
    diff-index diff-files range-diff fast-export hash-object";
const LISTING_REFS: &str = "rev-parse describe merge-base show-ref for-each-ref name-rev count-objects version cherry \
    show-branch check-ref-format var";

pub(crate) fn effect(command: &str, parsed: &ParsedArgs<'_>) -> GitEffect {
    use GitEffect::*;
    let verb = parsed.operands.first().map_or("", |word| word.text.as_str());
    let lists_if = |lists: bool| if lists { ListsRefs } else { ChangesRefs };
    match (command, verb) {
        ("hash-object", _) if parsed.has("w") => StoresFiles,
        _ if is_among(command, PRINTING) => PrintsFiles,
        _ if is_among(command, LISTING_REFS) => ListsRefs,
        ("status" | "ls-files" | "ls-tree" | "check-ignore" | "check-attr", _) => ListsFiles,
        ("format-patch", _) => WritesPatches,
        ("branch" | "tag", _) => {
            let changes =
                "delete D move M copy C force set-upstream-to unset-upstream edit-description annotate message file";
            let filters = "list contains no-contains merged no-merged points-at";
            let is_certain = parsed.possible_values == 0 && !parsed.has("no-list");
            lists_if(!parsed.has(changes) && (verb.is_empty() || (parsed.has(filters) && is_certain)))
        }
        ("remote", "show") if parsed.operands.len() > 1 && !parsed.has("n") => Connects { changes_refs: false },
        ("remote", _) if parsed.has("mirror") => Configures,
        ("remote", "update" | "prune") => Connects { changes_refs: true },
        ("remote", _) => lists_if(matches!(verb, "" | "get-url" | "show")),
        ("reflog", "expire" | "delete" | "drop" | "write") => ChangesRefs,
        ("reflog", _) => PrintsFiles,
        ("stash", _) if parsed.separator == Some(0) => RestoresFiles,
        ("stash", "list" | "show") if parsed.has("patch") => PrintsFiles,
        ("stash", "list" | "show") | ("worktree", "list") | ("submodule", "" | "status" | "summary") => ListsRefs,
        ("stash", "pop" | "apply" | "drop" | "clear" | "branch" | "save" | "create" | "store") => ChangesRefs,
        ("notes", _) => lists_if(matches!(verb, "" | "list" | "show")),
        ("symbolic-ref", _) => lists_if(parsed.operands.len() < 2 && !parsed.has("delete")),
        ("config", _) => {
            let gets = parsed.has("list get get-all get-regexp get-urlmatch") || matches!(verb, "get" | "list");
            let changes = parsed.has("unset unset-all add replace-all remove-section rename-section edit");
            let is_lookup = parsed.operands.len() == 1 && verb.contains('.');
            if (gets || is_lookup) && !changes { ListsRefs } else { Configures }
        }
        ("push" | "send-pack" | "fetch" | "pull", _) => Connects { changes_refs: true },
        ("clone" | "ls-remote", _) => Connects { changes_refs: false },
        ("merge" | "rebase" | "cherry-pick" | "revert" | "switch" | "update-ref" | "bisect" | "gc", _) => ChangesRefs,
        ("add" | "stage" | "commit", _) => StoresFiles,
        ("clean" | "rm", _) if parsed.spellings().contains("--dry-run") && !parsed.has("no-dry-run") => ListsFiles,
        ("rm", _) if parsed.spellings().contains("--cached") => ChangesIndex,
        ("restore", _) if parsed.spellings().contains("--staged") && !parsed.has("worktree patch") => ChangesIndex,
        ("reset", _) if !parsed.has("patch") => ChangesIndex,
        ("reset", _) => StoresFiles,
        // With a new branch, an operand is where it starts.
        ("checkout", _) if parsed.has("b B orphan detach track") && parsed.separator.is_none() => ChangesRefs,
        ("checkout" | "checkout-index" | "restore" | "stash" | "mv", _) => RestoresFiles,
        ("clean" | "rm", _) => DeletesFiles,
        _ => Unknown,
    }
}

/// The options that an operand or another option amounts to.
pub(crate) fn implied_options(command: &str, parsed: &ParsedArgs<'_>) -> Vec<&'static str> {
    let mut implied = Vec::new();
    // A variable or a pattern may give any of these.
    let starts = |sign| {
        let may_start = |text: &str| text.starts_with(sign) || text.starts_with(['*', '?', '[']);
        let mut words = parsed.operands.iter().chain(&parsed.possible_operands);
        words.any(|word| word.kind == WordKind::Dynamic || may_start(&word.text))
    };
    let (forces, deletes) = match command {
        "push" | "send-pack" => (
            parsed.has("force-with-lease mirror") || starts("+"),
            parsed.has("mirror prune") || starts(":") || starts("+:"),
        ),
        "fetch" | "pull" => (starts("+"), false),
        "branch" => (parsed.has("D M C"), parsed.has("D")),
        _ => (false, false),
    };
    if forces {
        implied.extend(["-f", "--force"]);
    }
    if deletes {
        implied.extend(["-d", "--delete"]);
    }
    implied
}

/// Whether the subcommand runs a command that it is given.
pub(crate) fn runs_programs(command: &str, parsed: &ParsedArgs<'_>) -> bool {
    let has_verb = |verb| parsed.operands.iter().any(|word| word.text == verb);
    is_among(command, "filter-branch difftool mergetool for-each-repo")
        || (command == "bisect" && has_verb("run"))
        || (command == "submodule" && has_verb("foreach"))
}

/// Whether a setting can neither name a program or a file, nor force a push.
pub(crate) fn is_harmless_setting(key: &str, value: &str) -> bool {
    const HARMLESS: &str = "user.name user.email author.* committer.* color.* advice.* column.* i18n.* gc.auto \
        init.defaultbranch core.autocrlf core.eol core.safecrlf core.filemode core.ignorecase core.quotepath \
        core.abbrev core.longpaths core.whitespace commit.gpgsign tag.gpgsign tag.sort branch.sort log.date \
        log.decorate log.showsignature pull.rebase pull.ff push.default push.autosetupremote fetch.prune merge.ff \
        merge.conflictstyle rebase.autostash rebase.autosquash rerere.enabled diff.renames diff.algorithm \
        diff.noprefix status.short status.showuntrackedfiles branch.*.merge branch.*.rebase http.postbuffer \
        remote.*.url remote.*.pushurl remote.*.fetch";
    let key = key.to_ascii_lowercase();
    let is_switched_off = matches!(value, "" | "cat" | "true" | "false")
        && (is_among(&key, "core.pager core.editor sequence.editor core.fsmonitor") || key.starts_with("pager."));
    // A remote that is named like an address would take that address's place.
    let is_listed = !key.contains([':', '@']) && HARMLESS.split_ascii_whitespace().any(|it| matches_stars(it, &key));
    is_switched_off || is_listed
}
