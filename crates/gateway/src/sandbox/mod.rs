//! Confining programs with bubblewrap: a server's programs, and the agent of `toolgate run`.

#[cfg(target_os = "linux")]
mod agent;
#[cfg(not(target_os = "linux"))]
#[path = "agent_unsupported.rs"]
mod agent;
mod agent_settings;
mod filter;
mod launch;
mod server;
mod server_egress;
mod view;

pub use self::agent::{RunningSandbox, run_internal_command};
pub use self::agent_settings::{AgentSandbox, ExtraMount, SandboxLimits, SandboxNotices, TOOLGATE_INSIDE};
pub(crate) use self::launch::{SandboxStatus, on_spawning_thread};
pub(crate) use self::server::{AUTHORITIES, Sandbox, SandboxContext};
pub(crate) use self::server_egress::EgressChannel;
pub use self::server_egress::{ServerEgress, ServerEgressFactory};
