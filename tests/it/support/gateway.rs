//! The built binary, in a project of its own.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};

use super::{Client, Database, Era, Response, Value, http, json, wait_for, wait_until};

pub const PERMIT_ALL: &str = "@id(\"all\") permit (principal, action, resource);";

/// A temporary folder with `project/toolgate.yaml`, `project/policies/main.cedar`, `home` and `state`.
pub struct Project {
    root: tempfile::TempDir,
    env: Vec<(String, String)>,
    /// Whether its gateway runs on PostgreSQL.
    uses_postgres: bool,
    /// Made when the gateway first starts, and from then on named as the config's `store`.
    database: Option<Database>,
}

#[derive(Debug)]
pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Project {
    pub fn new(config: &str, policy: &str) -> Self {
        let project = Self::empty();
        project.write_config(config);
        project.write("policies/main.cedar", policy);
        project
    }

    pub fn empty() -> Self {
        let root = tempfile::Builder::new().prefix("toolgate-test").tempdir().unwrap();
        for folder in ["project", "home"] {
            std::fs::create_dir(root.path().join(folder)).unwrap();
        }
        Self { root, env: Vec::new(), uses_postgres: Database::is_default(), database: None }
    }

    /// For a test of the SQLite file itself, whichever store the others run on.
    pub fn on_sqlite(self) -> Self {
        Self { uses_postgres: false, ..self }
    }

    /// For a test of PostgreSQL itself, which must be `#[ignore]`d.
    pub fn on_postgres(self) -> Self {
        Self { uses_postgres: true, ..self }
    }

    pub fn database(&self) -> Option<&Database> {
        self.database.as_ref()
    }

    /// Sets a variable for every command. They inherit only `PATH`.
    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.to_owned(), value.to_owned()));
        self
    }

    /// A path relative to the config's folder.
    pub fn path(&self, relative: &str) -> PathBuf {
        self.beside("project").join(relative)
    }

    /// A path beside the project, such as `home` or `state`.
    pub fn beside(&self, name: &str) -> PathBuf {
        self.root.path().canonicalize().unwrap().join(name)
    }

    /// Replaces a file by renaming, so that a reload never sees half of it.
    pub fn write(&self, relative: &str, text: &str) {
        let (path, draft) = (self.path(relative), self.beside("draft"));
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        let database = self.database.as_ref().filter(|_| relative == "toolgate.yaml" && !names_store(text));
        let store = database.map(|database| format!("\nstore: {}\n", database.url)).unwrap_or_default();
        std::fs::write(&draft, format!("{text}{store}")).unwrap();
        std::fs::rename(draft, path).unwrap();
    }

    /// Writes the config, and after it whichever of `listen`, `admin`, `state` and `approvals` it does not set.
    pub fn write_config(&self, config: &str) {
        let mut text = format!("{config}\n");
        for (key, value) in [
            ("listen:", "127.0.0.1:0"),
            ("admin:", "{ listen: 127.0.0.1:0 }"),
            ("state:", "../state"),
            ("approvals:", "{ wait: 0s }"),
        ] {
            if !config.lines().any(|line| line.starts_with(key)) {
                text += &format!("{key} {value}\n");
            }
        }
        self.write("toolgate.yaml", &text);
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_toolgate"));
        command.args(args).current_dir(self.path("")).stdin(Stdio::null()).env_clear();
        command.env("PATH", std::env::var_os("PATH").unwrap_or_default()).env("HOME", self.beside("home"));
        command.envs(self.env.iter().cloned());
        command
    }

    /// Runs `toolgate ARGS` to its end.
    pub fn run(&self, args: &[&str]) -> Output {
        let output = self.command(args).output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Output { code: output.status.code().unwrap_or(-1), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    /// All that is in the state folder and the database, as text.
    pub fn stored_text(&self) -> String {
        let files = std::fs::read_dir(self.beside("state")).unwrap();
        let contents = files.map(|file| std::fs::read(file.unwrap().path()).unwrap_or_default());
        let all: Vec<_> = contents.chain(self.database.as_ref().map(Database::contents)).collect();
        String::from_utf8_lossy(&all.concat()).into_owned()
    }

    /// What `audit export` prints now.
    pub fn records(&self) -> Vec<Value> {
        let output = self.run(&["audit", "export"]);
        assert_eq!(output.code, 0, "{output:?}");
        output.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// All records, once `count` of them are of this event.
    #[track_caller]
    pub fn records_after(&self, count: usize, event: &str) -> Vec<Value> {
        wait_for(&format!("{count} `{event}` records"), || {
            let records = self.records();
            (records.iter().filter(|record| record["event"] == event).count() >= count).then_some(records)
        })
    }

    pub fn serve(self) -> Gateway {
        self.serve_with(&[])
    }

    /// Starts `toolgate serve ARGS`, and waits until it is ready.
    pub fn serve_with(mut self, args: &[&str]) -> Gateway {
        let config = std::fs::read_to_string(self.path("toolgate.yaml")).ok();
        if let Some(config) = config.filter(|config| self.uses_postgres && !names_store(config)) {
            self.database = Some(Database::create());
            self.write("toolgate.yaml", &config);
        }
        let mut gateway = Gateway {
            project: self,
            args: args.iter().map(|arg| (*arg).to_owned()).collect(),
            child: None,
            stderr: Arc::default(),
            url: String::new(),
            admin_url: String::new(),
        };
        gateway.restart();
        gateway
    }
}

fn names_store(config: &str) -> bool {
    config.lines().any(|line| line.starts_with("store:"))
}

/// A running `toolgate serve`. Its standard error is printed when a test fails.
pub struct Gateway {
    project: Project,
    args: Vec<String>,
    child: Option<Child>,
    stderr: Arc<Mutex<String>>,
    pub url: String,
    pub admin_url: String,
}

impl std::ops::Deref for Gateway {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

impl Gateway {
    pub fn start(config: &str, policy: &str) -> Self {
        Project::new(config, policy).serve()
    }

    /// Starts the gateway afresh, on new ports, ending the old one first if it still runs.
    pub fn restart(&mut self) {
        if self.child.is_some() {
            self.terminate();
        }
        let mut command = self.command(&["serve"]);
        if self.database.is_some() && !self.args.iter().any(|arg| arg.starts_with("--linger")) {
            command.arg("--linger=0s");
        }
        let mut child = command.args(&self.args).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        self.stderr = Arc::default();
        let (pipe, log) = (child.stderr.take().unwrap(), self.stderr.clone());
        let reader = std::thread::spawn(move || {
            for line in BufReader::new(pipe).split(b'\n').map_while(Result::ok) {
                *log.lock() += &format!("{}\n", String::from_utf8_lossy(&line));
            }
        });
        self.child = Some(child);
        [self.url, self.admin_url] = ["listening on ", "admin on "].map(|mark| {
            wait_for(mark, || {
                assert!(!reader.is_finished(), "the gateway ended at its start");
                let url = self.stderr().split_once(mark)?.1.split_whitespace().next()?.to_owned();
                Some(url.replace("0.0.0.0", "127.0.0.1"))
            })
        });
        wait_until("readiness", || self.get("/readyz", None).status == 200);
    }

    /// Starts it afresh as `toolgate serve ARGS`.
    pub fn serve_next_with(&mut self, args: &[&str]) {
        self.args = args.iter().map(|arg| (*arg).to_owned()).collect();
        self.restart();
    }

    pub fn pid(&self) -> u32 {
        self.child.as_ref().expect("the gateway has ended").id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.pid() as i32).unwrap(), signal).unwrap();
    }

    /// SIGKILL.
    pub fn kill(&mut self) {
        self.signal(Signal::KILL);
        self.wait();
    }

    /// SIGTERM, then waits for the end.
    pub fn terminate(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.wait()
    }

    pub fn wait(&mut self) -> ExitStatus {
        let status = wait_for("the gateway to end", || self.child.as_mut()?.try_wait().unwrap());
        self.child = None;
        status
    }

    /// What it has written since its last start.
    pub fn stderr(&self) -> String {
        self.stderr.lock().clone()
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        wait_until(&format!("`{text}` in the log"), || self.stderr.lock().contains(text));
    }

    /// A connected client of `/mcp/SERVER`, or of `/mcp` when `server` is empty.
    pub fn client(&self, era: Era, server: &str) -> Client {
        Client::new(&self.mcp_url(server), era).connect()
    }

    pub fn mcp_url(&self, server: &str) -> String {
        format!("{}/mcp/{server}", self.url).trim_end_matches('/').to_owned()
    }

    /// `POST /v1/call`.
    pub fn call(&self, server: &str, tool: &str, arguments: Value) -> Response {
        self.post("/v1/call", None, json!({ "server": server, "tool": tool, "arguments": arguments }).to_string())
    }

    pub fn call_as(&self, key: &str, server: &str, tool: &str, arguments: Value) -> Response {
        self.post("/v1/call", Some(key), json!({ "server": server, "tool": tool, "arguments": arguments }).to_string())
    }

    pub fn post(&self, path: &str, key: Option<&str>, body: impl Into<String>) -> Response {
        let request = http().post(format!("{}{path}", self.url)).header("content-type", "application/json");
        Response::of(key.iter().fold(request.body(body.into()), |request, key| request.bearer_auth(key)))
    }

    pub fn get(&self, path: &str, key: Option<&str>) -> Response {
        Response::of(key.iter().fold(http().get(format!("{}{path}", self.url)), |get, key| get.bearer_auth(key)))
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        if let Some(mut child) = self.child.take() {
            // Its children end when their standard input closes.
            let _ = child.kill();
            let _ = child.wait();
        }
        if std::thread::panicking() {
            eprintln!("--- the gateway's standard error ---\n{}", self.stderr());
        }
    }
}
