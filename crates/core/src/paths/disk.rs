//! One call's access to the file system, within a bound.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::DirEntry;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use unicode_normalization::UnicodeNormalization;

/// How many lookups and folder entries one call may take.
pub(crate) const MAX_STEPS: usize = 1_000_000;
/// The same for a call that is shaped on the async runtime.
const MAX_CACHED_STEPS: usize = 64;

/// One call's access to the file system, with a bound on its lookups.
#[derive(Debug)]
pub struct Disk {
    may_block: bool,
    steps: Cell<usize>,
    /// For each folder that was read, the entries that have other Unicode forms, by their NFC form.
    other_forms: RefCell<HashMap<PathBuf, HashMap<String, OsString>>>,
}

/// The result of asking the kernel once whether a path exists without links.
#[derive(PartialEq)]
#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux has `openat2`"))]
pub(crate) enum PathProbe {
    /// It exists, and no link is on the way.
    Found,
    /// It does not exist, and no link is on the way to the first missing name.
    Missing,
    Unknown,
}

impl Disk {
    /// For a thread that may wait for the disk.
    pub fn blocking() -> Self {
        Self { may_block: true, steps: Cell::new(0), other_forms: RefCell::default() }
    }

    /// Answers only from the kernel's cache of names. Anything that could block exhausts it.
    pub fn cached() -> Self {
        Self { may_block: false, ..Self::blocking() }
    }

    /// Whether a lookup was skipped, so that the call has not been shaped in full.
    pub(crate) fn is_exhausted(&self) -> bool {
        self.steps.get() > if self.may_block { MAX_STEPS } else { MAX_CACHED_STEPS }
    }

    /// Whether the call must be shaped again with [`Disk::blocking`].
    pub fn would_block(&self) -> bool {
        !self.may_block && self.is_exhausted()
    }

    /// Counts work that may block, and fails when it must not be done.
    pub(crate) fn spend(&self, steps: usize) -> io::Result<()> {
        self.steps.set(if self.may_block { self.steps.get().saturating_add(steps) } else { usize::MAX });
        if self.is_exhausted() { Err(ErrorKind::QuotaExceeded.into()) } else { Ok(()) }
    }

    /// With `as_folder`, anything but a folder counts as missing.
    #[cfg(target_os = "linux")]
    pub(crate) fn probe(&self, path: &str, as_folder: bool) -> PathProbe {
        use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
        use rustix::io::Errno;
        self.steps.set(self.steps.get().saturating_add(1));
        let is_normal = path.split('/').skip(1).all(|name| !matches!(name, "" | "." | ".."));
        if !is_normal || path.starts_with("/proc/") || self.is_exhausted() {
            return PathProbe::Unknown;
        }
        let mut flags = OFlags::PATH | OFlags::CLOEXEC;
        flags.set(OFlags::DIRECTORY, as_folder);
        let mut resolve = ResolveFlags::NO_SYMLINKS;
        resolve.set(ResolveFlags::CACHED, !self.may_block);
        match openat2(CWD, path, flags, Mode::empty(), resolve) {
            Ok(_) => PathProbe::Found,
            Err(Errno::NOENT | Errno::NOTDIR) => PathProbe::Missing,
            Err(_) => PathProbe::Unknown,
        }
    }

    #[cfg(not(target_os = "linux"))]
    pub(crate) fn probe(&self, _: &str, _: bool) -> PathProbe {
        PathProbe::Unknown
    }

    pub(crate) fn is_folder(&self, path: &str) -> io::Result<bool> {
        match self.probe(path, true) {
            PathProbe::Unknown => self.spend(1).map(|()| Path::new(path).is_dir()),
            known => Ok(known == PathProbe::Found),
        }
    }

    pub(crate) fn entries(&self, folder: &Path) -> io::Result<impl Iterator<Item = io::Result<DirEntry>> + use<'_>> {
        self.spend(1)?;
        Ok(folder.read_dir()?.map(move |entry| self.spend(1).and(entry)))
    }

    /// The entry of a folder that is the same as a missing name under Unicode normalisation.
    pub(crate) fn equivalent_entry(&self, folder: &Path, name: &OsStr) -> io::Result<Option<OsString>> {
        let Some(wanted) = name.to_str().filter(|name| has_other_forms(name)) else { return Ok(None) };
        let mut folders = self.other_forms.borrow_mut();
        if !folders.contains_key(folder) {
            let mut forms = HashMap::new();
            for entry in self.entries(folder).into_iter().flatten().map_while(Result::ok) {
                let entry = entry.file_name();
                if let Some(text) = entry.to_str().filter(|text| has_other_forms(text)) {
                    // What is kept in memory costs more than what is only seen.
                    self.spend(3)?;
                    forms.entry(text.nfc().collect()).or_insert(entry);
                }
            }
            self.spend(0)?;
            folders.insert(folder.to_owned(), forms);
        }
        let entry = folders.get(folder).and_then(|forms| forms.get(&wanted.nfc().collect::<String>()));
        Ok(entry.filter(|entry| *entry != name).cloned())
    }
}

pub(crate) fn has_other_forms(text: &str) -> bool {
    // These three are the only ASCII characters that another character normalises to.
    !text.is_ascii() || text.contains(['K', ';', '`'])
}
