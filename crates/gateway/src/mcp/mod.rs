//! MCP on the wire, for both sides of the gateway.

pub mod error;
mod lines;
mod message;
pub mod meta;
pub mod mirror;
mod peer;
pub mod sse;

pub use lines::{BoundedLine, LineReader};
pub(crate) use message::text_block;
pub use message::{MalformedMessage, Message};
pub use peer::*;
