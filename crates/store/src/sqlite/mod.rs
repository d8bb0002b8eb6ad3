//! The store as one SQLite file: its format, and opening it.

mod batch;
mod read;
mod visit;
mod write;
mod writer;

use std::fs::{self, File, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use rusqlite::{Connection, ErrorCode, OpenFlags};
pub(super) use visit::append;
pub(super) use writer::SqliteWriter;

pub(super) const FILE: &str = "journal.db";
const FORMAT: i32 = 1;
const APPLICATION_ID: i32 = i32::from_be_bytes(*b"tlgt");

const TABLES: &str = "
    CREATE TABLE journal (seq INTEGER PRIMARY KEY, record TEXT NOT NULL, hash BLOB NOT NULL);
    CREATE TABLE head (seq INTEGER NOT NULL, hash BLOB NOT NULL);
    CREATE TABLE blocks (block INTEGER PRIMARY KEY, earliest INTEGER NOT NULL, latest INTEGER NOT NULL, names BLOB NOT NULL);
    CREATE TABLE open_calls (seq INTEGER PRIMARY KEY);
    CREATE TABLE state (space TEXT, key TEXT, value TEXT NOT NULL, PRIMARY KEY (space, key)) WITHOUT ROWID;
    INSERT INTO head VALUES (0, zeroblob(32));";

/// Appending touches few pages twice, so a small cache loses nothing.
const WRITER_SETTINGS: &str = "
    PRAGMA page_size = 8192;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA cache_size = -1024;
    PRAGMA journal_size_limit = 16777216;";

/// An open connection to `journal.db`.
pub(super) struct SqliteFile {
    connection: Connection,
    path: PathBuf,
    inode: u64,
}

impl SqliteFile {
    pub(crate) fn open_to_read(folder: &Path) -> anyhow::Result<Self> {
        let path = folder.join(FILE);
        let missing = || format!("there is no journal in {}; `toolgate serve` starts one", folder.display());
        ensure!(path.try_exists().with_context(|| unusable(&path))?, missing());
        let database = Self::connect(&path, OpenFlags::SQLITE_OPEN_READ_ONLY).with_context(|| unusable(&path))?;
        ensure!(database.has_tables().with_context(|| unusable(&path))?, missing());
        database.connection.execute_batch("PRAGMA cache_size = -256")?;
        Ok(database)
    }

    /// The caller holds the folder's lock.
    pub(crate) fn open_to_write(folder: &Path) -> anyhow::Result<Self> {
        let path = folder.join(FILE);
        Self::prepare(&path).with_context(|| unusable(&path))
    }

    /// Makes nothing, and changes no mode. The caller holds the folder's lock.
    pub(crate) fn open_to_append(folder: &Path) -> anyhow::Result<Self> {
        let path = folder.join(FILE);
        // The mode is asked too, since it does not bind root.
        ensure!(!fs::metadata(&path)?.permissions().readonly(), "{} is read-only", path.display());
        let database = Self::connect(&path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        ensure!(database.has_tables()?, "it has no tables");
        Ok(database)
    }

    pub(crate) fn is_in_place(&self) -> bool {
        fs::metadata(&self.path).is_ok_and(|file| file.ino() == self.inode)
    }

    fn prepare(path: &Path) -> anyhow::Result<Self> {
        // SQLite gives its other files the mode of this one.
        match File::options().write(true).create_new(true).mode(0o600).open(path) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error.into()),
            _ => {}
        }
        let database = Self::connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        // Closing would otherwise move the log into a file that is then refused.
        let keep_log = rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;
        database.connection.set_db_config(keep_log, true)?;
        let has_tables = database.has_tables()?;
        database.connection.set_db_config(keep_log, false)?;
        if fs::metadata(path)?.mode() & 0o077 != 0 {
            fs::set_permissions(path, Permissions::from_mode(0o600))?;
        }
        database.connection.execute_batch(WRITER_SETTINGS)?;
        if !has_tables {
            database.connection.execute_batch(&format!(
                "BEGIN; {TABLES} PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT}; COMMIT"
            ))?;
        }
        // Only a stranger can hold the write lock, and calls should not pile up behind one.
        database.connection.busy_timeout(Duration::from_millis(250))?;
        Ok(database)
    }

    fn connect(path: &Path, access: OpenFlags) -> anyhow::Result<Self> {
        let path = std::path::absolute(path)?;
        let connection = Connection::open_with_flags(&path, access | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
        connection.busy_timeout(Duration::from_secs(5))?;
        Ok(Self { connection, inode: fs::metadata(&path)?.ino(), path })
    }

    /// False for a new file, and an error for one that this version must not touch.
    fn has_tables(&self) -> anyhow::Result<bool> {
        let query = "SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version";
        match self.connection.query_row(query, [], |row| <(i32, i32, i64)>::try_from(row))? {
            (APPLICATION_ID, FORMAT, _) => Ok(true),
            (0, 0, 0) => Ok(false),
            (APPLICATION_ID, format, _) if format > FORMAT => {
                bail!(
                    "a newer toolgate wrote it in format {format}, and this one knows format {FORMAT}; upgrade toolgate"
                )
            }
            _ => bail!("it is not a toolgate journal"),
        }
    }

    /// Leaves one file that can be read from a read-only folder, unless a reader still has it open.
    pub(crate) fn close(self) {
        let _ = self.connection.execute_batch("PRAGMA busy_timeout = 0; PRAGMA journal_mode = DELETE");
    }
}

fn unusable(path: &Path) -> String {
    format!("cannot use the journal {}", path.display())
}

/// Whether the file itself is broken, rather than out of reach.
pub(super) fn is_damage(error: &anyhow::Error) -> bool {
    error.downcast_ref().and_then(rusqlite::Error::sqlite_error_code) == Some(ErrorCode::DatabaseCorrupt)
}
