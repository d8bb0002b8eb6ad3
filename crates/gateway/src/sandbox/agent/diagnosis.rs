//! Saying why bubblewrap could not make the sandbox, and what to do.

use anyhow::anyhow;

/// Kernel settings that forbid user namespaces: the name, the value that forbids them, and the remedy.
const SETTINGS: [(&str, &str, &str); 3] = [
    (
        "user/max_user_namespaces",
        "0",
        "User namespaces are turned off. Run `sudo sysctl user.max_user_namespaces=15000`",
    ),
    (
        "kernel/unprivileged_userns_clone",
        "0",
        "User namespaces are turned off for ordinary users. Run `sudo sysctl kernel.unprivileged_userns_clone=1`",
    ),
    (
        "kernel/apparmor_restrict_unprivileged_userns",
        "1",
        "AppArmor restricts user namespaces. Give `bwrap` a profile with the rule `userns,`, such as \
         `bwrap-userns-restrict` from the package `apparmor-profiles`",
    ),
];

/// The error for a sandbox that did not come up, given what bubblewrap printed.
pub(super) fn explain(printed: &str) -> anyhow::Error {
    let has = |words: &[&str]| words.iter().any(|word| printed.contains(word));
    let advice = if has(&["Unknown option"]) {
        "Install bubblewrap 0.8 or later"
    } else if has(&["setuid"]) {
        "Install a bubblewrap that is not setuid, and allow user namespaces"
    } else if has(&["execvp", "shared libraries"]) {
        "The policy must let the agent read the system's libraries, in /usr and /lib"
    } else if has(&["namespace", "uid map", "gid map", "RTM_NEW", "mount proc", "/ slave", "pivot_root"]) {
        let is_set = |name: &str, value: &str| {
            std::fs::read_to_string(format!("/proc/sys/{name}")).is_ok_and(|found| found.trim() == value)
        };
        SETTINGS.into_iter().find(|(name, value, _)| is_set(name, value)).map_or(
            "The sandbox needs user namespaces and a /proc of its own. A container or another sandbox usually forbids \
             them, so run toolgate outside it, or allow them in its settings",
            |(_, _, remedy)| remedy,
        )
    } else {
        "`toolgate run --dry-run` lists what is mounted"
    };
    let printed = if printed.trim().is_empty() { "bubblewrap ended without a message" } else { printed.trim() };
    anyhow!("{printed}\n{advice}.")
}
