//! MCP on the wire, for both sides of the gateway.

pub mod error;
mod lines;
mod message;
pub mod meta;
pub mod mirror;
mod peer;
pub mod sse;

pub use lines::{Line, Lines};
pub use message::{Malformed, Message, text_block};
pub use peer::*;
