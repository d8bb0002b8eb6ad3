//! When the allocator gives freed memory back to the system.

use std::ffi::c_long;

/// Long enough for the buffers of one commit to serve the next.
const WHILE_SERVING_MS: c_long = 100;

/// Returns freed memory at once. If kept for the default second, the memory that loading the policies
/// frees is a quarter of the gateway's peak.
pub fn return_at_once() {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
}

/// Under load, memory that was just returned is wanted again, at the cost of a page fault.
pub fn return_soon() {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, WHILE_SERVING_MS);
}
