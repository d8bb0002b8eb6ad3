//! A stdio server: the messages and the log on its pipes.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bytes::Bytes;
use regex::bytes::Regex;
use tokio::io::AsyncWriteExt;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout};
use toolgate_core::config::{Config, Server, Text};
use toolgate_core::{redact, text};

use super::connection::{Connection, ConnectionBuilder, Transport};
use super::fault::Fault;
use super::inbound;
use super::process::{GRACE, Launcher, Pipes, Process, sandbox_fault};
use super::setup::ServerSetup;
use crate::mcp::{BoundedLine, LineReader};
use crate::sandbox::ServerEgressFactory;

/// The command that starts a stdio server.
pub(crate) struct StdioProgram {
    launcher: Launcher,
    path: PathBuf,
    args: Vec<String>,
}

impl StdioProgram {
    pub(crate) fn new(
        name: &str,
        command: &Text,
        server: &Server,
        config: &Config,
        egress: ServerEgressFactory,
    ) -> anyhow::Result<Self> {
        let launcher = Launcher::new(name, server, config, egress)?;
        let args = server.args.iter().map(Text::resolve).collect::<Result<_, _>>()?;
        Ok(Self { path: launcher.program(command)?, args, launcher })
    }

    /// Starts a child, which lives until it exits or its connection is closed.
    pub(crate) async fn start(&self, builder: ConnectionBuilder<'_>) -> Result<Arc<Connection>, Fault> {
        let setup = builder.setup;
        let room = if builder.is_private { Arc::clone(&setup.room).acquire_owned().await.ok() } else { None };
        let (mut child, Pipes { stdin, mut stdout, stderr }) =
            self.launcher.spawn(&self.path, self.args.clone(), Vec::new()).await?;
        let (input, lines) = mpsc::channel(16);
        let connection = builder.build(Transport::Child(input));
        let supervised = Arc::clone(&connection);
        setup.shutdown_tasks.spawn(async move {
            let (tell, last_stderr) = oneshot::channel();
            let mut logging = tokio::spawn(log_errors(stderr, Arc::clone(&supervised.setup), tell));
            supervise(&supervised, &mut child, stdin, &mut stdout, lines, last_stderr).await;
            // An answer that it is still writing must find an open pipe.
            let draining = tokio::spawn(async move { tokio::io::copy(&mut stdout, &mut tokio::io::sink()).await });
            child.end().await;
            draining.abort();
            // A process that left the group may keep the pipe open.
            if timeout(GRACE, &mut logging).await.is_err() {
                logging.abort();
            }
            drop(room);
        });
        Ok(connection)
    }
}

/// Moves messages until the child or the connection ends, and then closes the child's input.
async fn supervise(
    connection: &Arc<Connection>,
    child: &mut Process,
    mut stdin: ChildStdin,
    stdout: &mut ChildStdout,
    mut lines: mpsc::Receiver<Bytes>,
    last_stderr: oneshot::Receiver<String>,
) {
    const MOMENT: Duration = Duration::from_millis(200);

    let mut reading = std::pin::pin!(read_messages(connection, stdout));
    let writing = async {
        while let Some(line) = lines.recv().await
            && stdin.write_all(&line).await.is_ok()
        {}
    };
    let has_read_all = tokio::select! {
        () = connection.closed.cancelled() => return,
        () = &mut reading => true,
        () = writing => false,
        _ = child.wait() => false,
    };
    // Its last answers may still be in the pipe.
    if !has_read_all {
        let _ = timeout(MOMENT, reading).await;
    }
    let cause = match timeout(MOMENT, child.wait()).await {
        Ok(Ok(status)) if child.never_ran(status) => {
            let printed = timeout(GRACE, last_stderr).await.ok().and_then(Result::ok).unwrap_or_default();
            sandbox_fault(&printed, &connection.setup.redactor)
        }
        Ok(Ok(status)) => Fault::Closed(format!("ended ({status})")),
        _ => Fault::Closed("closed its input or output".to_owned()),
    };
    connection.close(cause);
}

async fn read_messages(connection: &Arc<Connection>, stdout: &mut ChildStdout) {
    let setup = &connection.setup;
    let (mut lines, mut log) = (LineReader::new(stdout, setup.limit), LogThrottle::default());
    while let Ok(Some(line)) = lines.next().await {
        match line {
            BoundedLine::Whole(line) => match inbound::parse(line.clone()) {
                Ok(messages) => {
                    for message in messages {
                        connection.receive(message, None).await;
                    }
                }
                Err(fault) if is_meant_as_message(&line) => fail_addressee(connection, &line, &line, &fault),
                // Banners and stray prints are common, and clients pass over them.
                Err(_) if log.admits(&setup.name) => {
                    let start = String::from_utf8_lossy(line.get(..16 << 10).unwrap_or(&line));
                    tracing::warn!("server `{}` printed: {}", setup.name, setup.redactor.excerpt(&start));
                }
                Err(_) => {}
            },
            BoundedLine::TooLong(start) => {
                let Ok(Ok(end)) = timeout(5 * GRACE, lines.skip_rest()).await else {
                    return connection.close(Fault::too_large(setup.limit));
                };
                fail_addressee(connection, &start, end, &Fault::too_large(setup.limit));
            }
        }
        tokio::task::consume_budget().await;
    }
}

fn is_meant_as_message(line: &[u8]) -> bool {
    static START: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r#"^\s*\[?\s*\{\s*"(jsonrpc|id|result)"\s*:"#).ok());
    START.as_ref().is_some_and(|start| start.is_match(line))
}

/// Fails the call that an unreadable message answers. SDKs write the id first or last; without one, all calls fail.
fn fail_addressee(connection: &Connection, start: &[u8], end: &[u8], fault: &Fault) {
    static PATTERNS: LazyLock<Option<[Regex; 3]>> = LazyLock::new(|| {
        let opening = r#"^\s*\{\s*(?:"jsonrpc"\s*:\s*"2.0"\s*,\s*)?"#;
        Some([
            Regex::new(&format!(r#"{opening}(?:"id"\s*:\s*[^,]{{1,64}},\s*)?"method""#)).ok()?,
            Regex::new(&format!(r#"{opening}"id"\s*:\s*([0-9]+)\s*[,}}]"#)).ok()?,
            Regex::new(r#""id"\s*:\s*([0-9]+)\s*\}\s*$"#).ok()?,
        ])
    });
    let Some([no_answer, id_first, id_last]) = PATTERNS.as_ref() else { return };
    if no_answer.is_match(start) {
        return tracing::debug!("server `{}` {fault}", connection.setup.name);
    }
    let digits = id_first.captures(start).or_else(|| id_last.captures(end)).and_then(|found| found.get(1));
    let id = digits.and_then(|digits| std::str::from_utf8(digits.as_bytes()).ok()?.parse().ok());
    connection.calls.lock().fail(id, fault);
}

async fn log_errors(stderr: ChildStderr, setup: Arc<ServerSetup>, last_stderr: oneshot::Sender<String>) {
    let (mut lines, mut log) = (LineReader::new(stderr, 64 << 10), LogThrottle::default());
    let (mut last, mut redacting) = (String::new(), redact::LineRedactor::new(setup.redactor.clone()));
    while let Ok(Some(BoundedLine::Whole(line) | BoundedLine::TooLong(line))) = lines.next().await {
        // Secrets go before the line is cut or dropped, since a part of one would not be recognised.
        let clean = redacting.next(&String::from_utf8_lossy(&line));
        if log.admits(&setup.name) {
            last = text::prefix(&clean, 4096).to_owned();
            tracing::info!("{}: {last}", setup.name);
        }
        tokio::task::consume_budget().await;
    }
    let _ = last_stderr.send(last);
}

/// The rate limit that keeps a child from flooding the log.
#[derive(Default)]
struct LogThrottle {
    until: Option<Instant>,
    lines: u64,
}

impl LogThrottle {
    const LINES: u64 = 500;
    const PERIOD: Duration = Duration::from_secs(10);

    fn admits(&mut self, server: &str) -> bool {
        if self.until.is_none_or(|until| until <= Instant::now()) {
            *self = Self { until: Some(Instant::now() + Self::PERIOD), lines: 0 };
        }
        self.lines += 1;
        if self.lines == Self::LINES + 1 {
            tracing::warn!("server `{server}` prints too much, so some of its lines are left out");
        }
        self.lines <= Self::LINES
    }
}
