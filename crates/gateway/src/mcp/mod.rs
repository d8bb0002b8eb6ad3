//! MCP on the wire, for both sides of the gateway.

pub mod error;
mod lines;
mod message;
pub mod meta;
pub mod mirror;
mod peer;
pub mod sse;

pub use lines::{BoundedLine, LineReader};
pub use message::{MalformedMessage, Message, text_block};
pub use peer::*;
