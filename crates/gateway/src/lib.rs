//! The running gateway: the ways in, the path of a call, and the servers behind it.
//!
//! Start reading at [`pipeline`].

#![warn(unreachable_pub)]

pub mod agent_setup;
pub mod api;
pub mod egress;
pub mod hook;
pub mod http_client;
pub mod identity;
pub mod ledger;
pub mod mcp;
pub mod pipeline;
pub mod sandbox;
pub mod telemetry;
mod terminal_notice;
pub mod upstream;
