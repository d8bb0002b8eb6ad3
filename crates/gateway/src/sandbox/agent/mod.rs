//! The sandbox in which `toolgate run` puts an agent.
//!
//! `layout` turns the walls into mounts, `startup` starts bubblewrap with them, and `session` attends to it. The first
//! process inside is this program again, in `init`. The two talk through `protocol`.

mod bwrap_options;
mod cleaner;
mod diagnosis;
mod git_folders;
mod git_upstreams;
mod handover;
mod host_watch;
mod init;
mod layout;
mod limits;
mod mount_points;
mod mount_table;
mod placeholders;
mod protocol;
mod publish;
mod screen;
mod session;
mod signals;
mod startup;
mod terminal;

pub(super) use self::handover::receive_listeners;
pub use self::init::run_internal_command;
pub use self::session::RunningSandbox;
