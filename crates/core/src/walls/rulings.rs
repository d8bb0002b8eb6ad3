//! The judge's answers about paths, asked once for each class of paths that the rules cannot tell apart.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, ensure};
use foldhash::HashMap;

use super::question::{MAX_QUESTION_PATHS, PathRuling, RuleOutline, RulingOutcome, WallJudge, WallQuestion};
use super::system::PRIVATE_FOLDERS;
use crate::paths::{Platform, path};
use crate::policy::shape::{PathClass, PathClassifier};

/// A name that no rule or pattern asks for. It stands for the files that a folder may come to hold.
pub(super) const ANY_NAME: &str = "\u{1}";
const MAX_CLASSES: usize = 20_000;

/// A path's class, and whether a rule may single out that very path.
type RulingKey = (PathClass, bool);

/// A cache of one judge's rulings.
pub(super) struct Rulings<'a> {
    judge: &'a dyn WallJudge,
    digest: String,
    singled_out: BTreeSet<String>,
    classifier: PathClassifier,
    known: HashMap<RulingKey, Rc<PathRuling>>,
}

impl<'a> Rulings<'a> {
    pub(super) fn new(judge: &'a dyn WallJudge, digest: String, outline: &RuleOutline) -> Self {
        let mut named = outline.named.clone();
        named.extend(PRIVATE_FOLDERS.map(str::to_owned));
        if outline.compares_paths {
            // `Path::"/a/b" in resource` singles out each folder above that path.
            named.extend(outline.named.iter().flat_map(|named| path::ancestors(named)).map(str::to_owned));
        }
        let tests = outline.tests.iter().collect();
        let classifier = PathClassifier::of_tests(tests, named.iter().cloned(), Platform::Linux);
        let singled_out = if outline.compares_paths { named } else { BTreeSet::new() };
        Self { judge, digest, singled_out, classifier, known: HashMap::default() }
    }

    /// A name that is not UTF-8 is judged with replacement characters in it.
    pub(super) fn get(&mut self, path: &Path) -> anyhow::Result<Rc<PathRuling>> {
        let text = path.to_string_lossy();
        if !path::is_normal(&text) {
            return Ok(Rc::new(PathRuling::all(RulingOutcome::Forbidden, "no policy can judge such a path")));
        }
        let key = self.key(&text);
        if !self.known.contains_key(&key) {
            self.prefetch([path.to_owned()])?;
        }
        self.known.get(&key).cloned().context("the gateway left a path unanswered")
    }

    /// Asks about many paths in few questions.
    pub(super) fn prefetch(&mut self, paths: impl IntoIterator<Item = PathBuf>) -> anyhow::Result<()> {
        let mut wanted = HashMap::default();
        for path in paths {
            let text = path.to_string_lossy();
            let key = self.key(&text);
            if !self.known.contains_key(&key) && !wanted.contains_key(&key) && path::is_normal(&text) {
                wanted.insert(key, text.into_owned());
            }
            ensure!(
                self.known.len() + wanted.len() <= MAX_CLASSES,
                "more than {MAX_CLASSES} paths would each need a decision: \
                 have the policies compare names with fixed texts, or do so in fewer folders"
            );
        }
        let (keys, paths): (Vec<_>, Vec<_>) = wanted.into_iter().unzip();
        let mut keys = keys.into_iter();
        for paths in paths.chunks(MAX_QUESTION_PATHS) {
            let answer = self.judge.answer(&WallQuestion { paths: paths.to_vec(), ..WallQuestion::default() })?;
            ensure!(
                answer.rules == self.digest,
                "the gateway's rules changed while the walls were computed: try again"
            );
            ensure!(answer.paths.len() == paths.len(), "the gateway did not answer once for each path");
            for (ruling, key) in answer.paths.into_iter().zip(&mut keys) {
                self.known.insert(key, Rc::new(ruling));
            }
        }
        Ok(())
    }

    fn key(&mut self, path: &str) -> RulingKey {
        (self.classifier.of(path), self.singled_out.contains(path))
    }
}
