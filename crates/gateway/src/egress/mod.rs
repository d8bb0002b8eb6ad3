//! The egress proxy, which is the only way out of a sandbox.

mod registries;

pub use registries::Registries;
