//! File paths: their normal form, links, patterns, and the files that a folder holds.

pub(crate) mod disk;
pub(crate) mod filter;
pub mod glob;
pub(crate) mod ignore_files;
pub(crate) mod links;
pub mod macos;
pub mod patch;
pub mod path;
mod path_test;
mod platform;
pub(crate) mod portable;
mod route;
pub(crate) mod walk;

pub use disk::Disk;
pub use filter::Filter;
pub use links::Links;
pub use path_test::{PathTest, TextPattern};
pub use platform::Platform;
pub use portable::{BaseFolder, CallerFolders, PortablePath, ResourceFolders};
pub use route::{ResolvedPath, is_within};
