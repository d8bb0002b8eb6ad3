//! What a session tells the person. The terminal belongs to the command, so the gateway's log goes to a file.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use parking_lot::Mutex;
use toolgate_core::redact::Redactor;
use toolgate_core::text::visible;
use toolgate_gateway::sandbox::SandboxNotices;
use toolgate_gateway::telemetry;
use tracing::Level;

const LOG_FILE: &str = "session.log";
const MAX_LOG_BYTES: usize = 8 << 20;
/// The agent can cause warnings, and must not be able to fill the screen with them.
const MAX_WARNINGS_SHOWN: usize = 5;

/// Shows lines on standard error, or between the command's own output while that runs.
#[derive(Clone, Default)]
pub struct SessionNotices(Arc<Mutex<Option<SandboxNotices>>>);

impl SessionNotices {
    /// Starts the log in this folder. Its first warnings and errors are shown too.
    pub fn with_log(folder: &Path, redactor: &Redactor) -> anyhow::Result<Self> {
        let path = folder.join(LOG_FILE);
        let file = File::create(&path).with_context(|| format!("cannot write {}", path.display()))?;
        let notices = Self::default();
        let (log, shown) = (Mutex::new((file, 0, 0)), notices.clone());
        telemetry::init_logging_to(redactor, move |level, line| {
            let (file, bytes, warnings) = &mut *log.lock();
            if *bytes < MAX_LOG_BYTES {
                *bytes += line.len();
                let _ = file.write_all(line.as_bytes());
            }
            if level > Level::WARN || *warnings > MAX_WARNINGS_SHOWN {
                return;
            }
            *warnings += 1;
            match line.split_once(level.as_str()) {
                Some((_, message)) if *warnings <= MAX_WARNINGS_SHOWN => shown.show(message.trim()),
                _ => shown.show(&format!("further warnings are in {}", path.display())),
            }
        });
        Ok(notices)
    }

    pub fn show(&self, line: &str) {
        match &*self.0.lock() {
            Some(sandbox) => sandbox.send(line),
            None => drop(writeln!(std::io::stderr(), "toolgate: {}", visible(line))),
        }
    }

    /// For when the command does not run.
    pub fn show_list(&self, heading: &str, lines: &[String]) {
        self.show(heading);
        lines.iter().for_each(|line| drop(writeln!(std::io::stderr(), "  {}", visible(line))));
    }

    /// Sends the lines through the sandbox's terminal for as long as `command` runs.
    pub async fn through<T>(&self, sandbox: SandboxNotices, command: impl Future<Output = T>) -> T {
        *self.0.lock() = Some(sandbox);
        let ended = command.await;
        *self.0.lock() = None;
        ended
    }
}
