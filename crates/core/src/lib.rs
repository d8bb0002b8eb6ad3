//! What a call is, and how toolgate judges it. This crate has no async runtime, network or database.

pub mod approval;
pub mod call;
pub mod catalog;
pub mod config;
pub mod digest;
pub mod json;
pub mod paths;
pub mod policy;
pub mod redact;
pub mod shell;
pub mod text;
