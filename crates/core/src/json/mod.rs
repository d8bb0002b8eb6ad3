//! JSON that keeps the digits and bytes that it came with.

pub mod members;
mod number;
mod raw;
mod tree;
mod value_count;

pub use number::Number;
pub use raw::{JsonError, Object, Raw, deeper_than};
pub use tree::Json;
pub(crate) use tree::StringBytes;
pub use value_count::count_values;
pub(crate) use value_count::{MAX_RESULT_VALUES, end_of_string};
