//! The paths that every sandbox treats alike.

use std::path::Path;

/// What programs need in order to run at all. The rest of `/etc` holds secrets, which root could read.
pub const SYSTEM_PATHS: &str = "/usr /bin /sbin /lib /lib32 /lib64 /nix/store /etc/alternatives /etc/ld.so.cache \
    /etc/ld.so.conf /etc/ld.so.conf.d /etc/passwd /etc/group /etc/nsswitch.conf /etc/hosts /etc/localtime \
    /etc/os-release /etc/mime.types /etc/ssl/openssl.cnf /etc/crypto-policies";

/// What programs need in order to use a network.
pub const NETWORK_PATHS: &str = "/etc/resolv.conf /etc/host.conf /etc/gai.conf /etc/services /etc/protocols \
    /etc/ssl/certs /etc/ssl/cert.pem /etc/ca-certificates /etc/pki/ca-trust /etc/pki/tls/certs /etc/pki/tls/cert.pem";

/// A sandbox has its own, or none.
pub const KERNEL_FOLDERS: [&str; 3] = ["/dev", "/proc", "/sys"];

/// A sandbox has its own, in which it sees only those of the host's paths that are named.
pub(super) const PRIVATE_FOLDERS: [&str; 2] = ["/tmp", "/run"];

/// The private folder that this path is, or is in.
pub(super) fn private_folder_above(path: &Path) -> Option<&'static str> {
    PRIVATE_FOLDERS.into_iter().find(|folder| path.starts_with(folder))
}

pub(super) fn is_in_kernel_folder(path: &Path) -> bool {
    KERNEL_FOLDERS.iter().any(|folder| path.starts_with(folder))
}
