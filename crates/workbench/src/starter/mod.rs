//! Starting a project from a harness's MCP config, and keeping its pins up to date.

pub mod coding;
pub mod drift;
pub mod harness;
pub mod outsiders;
mod port;
pub mod profile;
pub mod project;
