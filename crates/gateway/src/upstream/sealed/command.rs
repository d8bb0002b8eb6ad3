//! Running a command tool to its end.

use std::collections::HashMap;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::pin::pin;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Context;
use serde_json::json;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use toolgate_core::call::Effect;
use toolgate_core::command_line::CommandLine;
use toolgate_core::config::{CommandTool, Config, Server};
use toolgate_core::json::{Json, Raw};
use toolgate_core::redact::Redactor;
use toolgate_core::text;

use super::credential::ToolCredential;
use crate::sandbox::ServerEgressFactory;
use crate::upstream::fault::Fault;
use crate::upstream::process::{GRACE, Launcher, Pipes, Process, sandbox_fault};

const DEFAULT_RUNS: usize = 32;
const DEFAULT_OUTPUT_BYTES: usize = 1 << 20;
/// How far output is read past its cap, so that a secret which lies across the cut is seen whole.
const MARGIN_BYTES: usize = 64 << 10;
/// How far back from the cap a cut looks for the end of a word.
const LONGEST_WORD_BYTES: usize = 4096;

/// The command tools of one sealed server.
pub(crate) struct CommandTools {
    launcher: Launcher,
    tools: HashMap<String, ResolvedCommand>,
    room: Semaphore,
}

/// One command tool, with its program found and its credentials checked.
struct ResolvedCommand {
    settings: CommandTool,
    program: PathBuf,
    credentials: Vec<(String, ToolCredential)>,
    max_output: usize,
    redactor: Redactor,
}

/// A command that is ready to run: a call's arguments have gone into the tool's template.
pub(crate) struct PreparedCommand<'a> {
    commands: &'a CommandTools,
    tool: &'a ResolvedCommand,
    line: CommandLine,
}

impl CommandTools {
    pub(crate) fn new(
        name: &str,
        server: &Server,
        config: &Config,
        egress: ServerEgressFactory,
    ) -> anyhow::Result<Self> {
        let launcher = Launcher::new(name, server, config, egress)?;
        let mut tools = HashMap::new();
        for (name, settings) in &server.run {
            let tool = ResolvedCommand::new(settings, &launcher, config).with_context(|| format!("run.{name}"))?;
            tools.insert(name.clone(), tool);
        }
        let room = Semaphore::new(server.max_instances.map_or(DEFAULT_RUNS, |count| count.get().into()));
        Ok(Self { launcher, tools, room })
    }

    /// The error says why the arguments cannot be accepted.
    pub(crate) fn prepare(&self, tool: &str, arguments: &Json) -> Result<PreparedCommand<'_>, String> {
        let tool = self.tools.get(tool).ok_or("there is no such tool")?;
        Ok(PreparedCommand { commands: self, line: tool.settings.line(arguments)?, tool })
    }
}

impl ResolvedCommand {
    fn new(settings: &CommandTool, launcher: &Launcher, config: &Config) -> anyhow::Result<Self> {
        let credentials =
            settings.credentials.iter().map(|(name, secret)| Ok((name.clone(), ToolCredential::new(secret, config)?)));
        Ok(Self {
            settings: settings.clone(),
            redactor: config.redactor.clone(),
            program: launcher.program(&settings.command)?,
            credentials: credentials.collect::<anyhow::Result<_>>()?,
            max_output: settings.max_output.map_or(DEFAULT_OUTPUT_BYTES, |size| size.0).min(config.limits.result.0),
        })
    }

    /// A `CallToolResult`. There is no `status` if the program was stopped for printing too much.
    fn result(&self, status: Option<ExitStatus>, stdout: &CapturedOutput, stderr: &CapturedOutput) -> Raw {
        let code = status.and_then(|status| status.code());
        let is_success = |code: i32| code == 0 || self.settings.success.iter().any(|other| code == i32::from(*other));
        let failure = status.filter(|_| !code.is_some_and(is_success));
        let cut = if stderr.is_cut() { ", cut" } else { "" };
        let texts = [
            (!stdout.bytes.is_empty() || failure.is_none()).then(|| stdout.text(&self.redactor)),
            stdout.is_cut().then(|| format!("The output was cut, since it is over {} bytes.", stdout.cap)),
            failure.map(|status| format!("The command failed ({status}).")),
            // A program that was stopped may have been in the middle of a secret.
            (!stderr.bytes.is_empty() && status.is_some())
                .then(|| format!("Standard error{cut}:\n{}", stderr.text(&self.redactor))),
        ];
        let content: Vec<_> = texts.into_iter().flatten().map(|text| json!({ "type": "text", "text": text })).collect();
        let signal = status.and_then(|status| status.signal());
        let facts = json!({ "status": code, "signal": signal, "cut": stdout.is_cut() || stderr.is_cut() });
        Raw::of(&json!({ "content": content, "isError": failure.is_some(), "_meta": { "toolgate/command": facts } }))
    }
}

impl PreparedCommand<'_> {
    /// Dropping the future kills the program and all that it started. `began_sending` is set before the program starts.
    pub(crate) async fn finish(self, effect: Effect, began_sending: &AtomicBool) -> Result<Raw, Fault> {
        let Self { commands, tool, line } = self;
        let _permit = commands.room.acquire().await;
        let mut variables = Vec::new();
        let mut in_use = Vec::new();
        for (name, credential) in &tool.credentials {
            let (value, hidden) = credential.read().await?;
            variables.push((name.clone(), value.into()));
            in_use.extend(hidden);
        }
        began_sending.store(true, Ordering::Relaxed);
        let (mut process, pipes) = commands.launcher.spawn(&tool.program, line.args, variables).await?;
        let (mut stdout, mut stderr) = (CapturedOutput::new(tool.max_output), CapturedOutput::new(tool.max_output));
        // To stop a write half-way could do harm.
        let may_stop = effect == Effect::Read;
        let attended = drive_process(&mut process, pipes, line.stdin, (&mut stdout, &mut stderr), may_stop);
        let status = match tool.settings.timeout {
            Some(limit) => timeout(limit.0, attended).await.map_err(|_| Fault::Timeout(limit.0))?,
            None => attended.await,
        };
        let lost = |error| Fault::Failed(format!("lost sight of its program ({error})"));
        match status.transpose().map_err(lost)? {
            Some(status) if process.never_ran(status) => {
                let fault = sandbox_fault(&String::from_utf8_lossy(&stderr.bytes), &tool.redactor);
                tracing::warn!("`{}` {fault}", tool.program.display());
                Err(fault)
            }
            status => Ok(tool.result(status, &stdout, &stderr)),
        }
    }
}

/// Feeds and reads the program until it exits. `None` if it is left early, with its output full.
async fn drive_process(
    process: &mut Process,
    pipes: Pipes,
    input: String,
    (stdout, stderr): (&mut CapturedOutput, &mut CapturedOutput),
    may_stop: bool,
) -> Option<std::io::Result<ExitStatus>> {
    let Pipes { mut stdin, stdout: out_pipe, stderr: error_pipe } = pipes;
    let feeding = async move {
        // A program need not read its input.
        let _ = stdin.write_all(input.as_bytes()).await;
        drop(stdin);
        std::future::pending().await
    };
    let mut reading =
        pin!(async { tokio::try_join!(stdout.read(out_pipe, may_stop), stderr.read(error_pipe, false)).map(drop) });
    let (mut feeding, mut has_read_all) = (pin!(feeding), false);
    let status = loop {
        tokio::select! {
            read = &mut reading, if !has_read_all => {
                read.ok()?;
                has_read_all = true;
            }
            status = process.wait() => break status,
            () = &mut feeding => {}
        }
    };
    process.kill();
    // A process that left the group may keep the pipes open.
    if !has_read_all && let Ok(Err(OutputFull)) = timeout(GRACE, reading).await {
        return None;
    }
    Some(status)
}

/// The bytes that a program has printed on one pipe, up to a cap.
struct CapturedOutput {
    bytes: Vec<u8>,
    cap: usize,
}

/// The error for a program that has printed more than is kept.
struct OutputFull;

impl CapturedOutput {
    fn new(cap: usize) -> Self {
        Self { bytes: Vec::new(), cap }
    }

    fn room(&self) -> usize {
        self.cap.saturating_add(MARGIN_BYTES).saturating_sub(self.bytes.len())
    }

    fn is_cut(&self) -> bool {
        self.bytes.len() > self.cap
    }

    async fn read(&mut self, mut pipe: impl AsyncRead + Unpin, may_stop: bool) -> Result<(), OutputFull> {
        let _ = (&mut pipe).take(self.room() as u64).read_to_end(&mut self.bytes).await;
        if may_stop && self.room() == 0 {
            return Err(OutputFull);
        }
        let _ = tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await;
        Ok(())
    }

    /// Whole secrets go before the cut is made. To hide whatever looks like the start of one would confirm an
    /// agent's guesses, letter by letter.
    fn text(&self, redactor: &Redactor) -> String {
        let whole = String::from_utf8_lossy(&self.bytes);
        if !self.is_cut() {
            return whole.into_owned();
        }
        let clean = redactor.result_text(&whole);
        let unsure = if self.room() == 0 { MARGIN_BYTES } else { 0 };
        let kept = text::prefix(&clean, self.cap.min(clean.len().saturating_sub(unsure)));
        // Half of a token that is known only by its shape would not be recognised either.
        let by_words = kept.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || "_-+/=.".contains(c));
        String::from(if kept.len() - by_words.len() <= LONGEST_WORD_BYTES { by_words } else { kept })
    }
}
