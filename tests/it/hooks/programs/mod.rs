//! What programs do with their arguments.

mod files;
mod operators;
mod options;
mod reading;

use super::*;

/// A project that is also the working folder, with every program permitted and paths open only inside it.
fn workspace(config: &str, more: &str) -> Gateway {
    let project = workshop(config, "");
    for file in ["src/main.rs", "keys/key", ".claude/skills/fill.py", ".git/HEAD"] {
        project.write(file, "text");
    }
    let rules = format!(
        r#"@id("workspace") permit (principal, action in Action::"harness/*", resource in Path::"{{top}}");
        @id("programs") permit (principal, action in [Action::"harness/shell", Action::"harness/fetch"], resource);
        {more}"#
    );
    project.write("policies/main.cedar", &rules.replace("{top}", &project.beside("project").to_string_lossy()));
    project.serve()
}

impl Project {
    fn shell_verdict(&self, command: &str) -> String {
        let mut event = self.event("claude-code", "Bash", json!({"command": command}));
        event["cwd"] = json!(self.beside("project"));
        self.verdict("claude-code", &event)
    }

    /// Each command's verdict must hold `wanted`.
    #[track_caller]
    fn assert_verdicts(&self, wanted: &str, commands: &[&str]) {
        let verdicts = commands.iter().map(|command| (command, self.shell_verdict(command)));
        let fits = |verdict: &str| if wanted == "allow" { verdict == wanted } else { verdict.contains(wanted) };
        let wrong: Vec<_> = verdicts.filter(|(_, verdict)| !fits(verdict)).collect();
        assert!(wrong.is_empty(), "wanted {wanted}: {wrong:#?}");
    }
}
