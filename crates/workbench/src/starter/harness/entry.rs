//! One server of a harness's config. No message here quotes a value, since any may be a secret.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value, json};
use toolgate_core::config::yaml::read_text;

use super::document::HarnessConfig;
use super::template::{Dialect, TemplatePart};
use super::{Harness, SettingTemplate};

/// Settings without which the server would run with less protection, or not at all.
const UNSUPPORTED: [&str; 4] = ["headersHelper", "http_headers_helper", "sandboxEnabled", "targetServiceAccount"];

/// One server of a harness's config, in toolgate's terms.
#[derive(Default)]
pub struct ImportedServer {
    /// Its name in toolgate.
    pub name: String,
    /// Its name in the harness.
    pub original: String,
    pub command: Option<SettingTemplate>,
    pub args: Vec<SettingTemplate>,
    pub env: Vec<(String, SettingTemplate)>,
    /// Absent when it starts in the new config's folder.
    pub cwd: Option<SettingTemplate>,
    pub url: Option<SettingTemplate>,
    pub headers: Vec<(String, SettingTemplate)>,
    /// toolgate's `oauth` settings, if the server needs a sign-in.
    pub oauth: Option<Map<String, Value>>,
    pub client: Vec<(String, SettingTemplate)>,
    pub timeouts: Vec<(&'static str, String)>,
    pub filter: ToolFilter,
    /// What the user should know about how it was imported.
    pub notes: Vec<String>,
}

/// A harness's filter for which of a server's tools its model is offered.
#[derive(Default)]
pub struct ToolFilter {
    pub only: Option<Vec<String>>,
    pub except: Vec<String>,
}

impl ToolFilter {
    pub(crate) fn offers(&self, tool: &str) -> bool {
        let names = |list: &Vec<String>| list.iter().any(|name| name == tool);
        self.only.as_ref().is_none_or(names) && !names(&self.except)
    }
}

impl ImportedServer {
    pub(super) fn example() -> Self {
        Self {
            name: "notes".to_owned(),
            original: "notes".to_owned(),
            command: Some(SettingTemplate::literal("toolgate")),
            args: vec![SettingTemplate::literal("example-server")],
            ..Self::default()
        }
    }

    /// The error says why the server is left where it is.
    pub(super) fn read(name: &str, settings: &Value, document: &HarnessConfig, project: &Path) -> Result<Self, String> {
        let dialect =
            Dialect { harness: document.harness, workspace: &document.workspace, plugin_root: &document.plugin_root };
        let fields =
            ServerFields { settings: settings.as_object().ok_or("its entry is not a map of settings")?, dialect };
        let is = |key, value: bool| fields.parsed(key) == Some(value);
        if is("disabled", true) || is("enabled", false) || document.disabled.iter().any(|other| other == name) {
            return Err("it is disabled".to_owned());
        }
        if let Some(key) = UNSUPPORTED.into_iter().find(|key| fields.get(&[key]).is_some() && !is(key, false)) {
            return Err(format!("toolgate has nothing in place of `{key}`"));
        }
        if fields.get(&["authProviderType"]).is_some_and(|(_, kind)| kind != "dynamic_discovery") {
            return Err("toolgate has nothing in place of `authProviderType`".to_owned());
        }
        let mut entry = Self { name: accepted_name(name), original: name.to_owned(), ..Self::default() };
        match (fields.phrase(&["command"])?, fields.phrase(&["httpUrl", "url", "serverUrl"])?) {
            (Some(_), Some(_)) => return Err("it has both a command and a URL".to_owned()),
            (Some(command), None) => entry.read_program(command, &fields, project)?,
            (None, Some(url)) => entry.read_address(url, &fields)?,
            (None, None) => return Err("it has neither `command` nor `url`".to_owned()),
        }
        entry.read_timeouts(&fields);
        // Gemini CLI takes `name(arguments)` for `name`.
        let tool = |name: String| name.split('(').next().unwrap_or_default().to_owned();
        let tools = |keys| Ok::<_, String>(fields.texts(keys)?.map(|names| names.into_iter().map(tool).collect()));
        entry.filter = ToolFilter {
            only: tools(&["includeTools", "enabled_tools"])?,
            except: tools(&["excludeTools", "disabled_tools", "disabledTools"])?.unwrap_or_default(),
        };
        Ok(entry)
    }

    fn read_program(
        &mut self,
        mut command: SettingTemplate,
        fields: &ServerFields<'_>,
        project: &Path,
    ) -> Result<(), String> {
        let workspace = fields.dialect.workspace;
        if let Some(file) = fields.phrase(&["envFile"])? {
            self.env = env_file(&workspace.join(file.plain().ok_or("`envFile` names a variable")?))?;
        }
        for passed in fields.get(&["env_vars"]).and_then(|(_, names)| names.as_array()).into_iter().flatten() {
            let name = passed.get("name").unwrap_or(passed).as_str().ok_or("`env_vars` must list names")?;
            self.env.push((name.to_owned(), SettingTemplate::variable(name)?));
        }
        for (name, value) in fields.phrases(&["env"])? {
            self.env.retain(|(other, _)| *other != name);
            self.env.push((name, value));
        }
        // As in `mcp-remote --header Authorization:${AUTH}`, with `AUTH` in the server's own `env`.
        let is_servers_own = |name: &str| {
            self.env.iter().any(|(own, value)| own == name && value.plain().is_some())
                && std::env::var_os(name).is_none()
        };
        let mut args = fields.texts(&["args"])?.unwrap_or_default();
        // Cursor takes a whole command line for `command`.
        let line = fields.get(&["command"]).and_then(|(_, line)| line.as_str()).unwrap_or_default();
        if fields.dialect.harness == Harness::Cursor
            && !line.contains(['"', '\''])
            && !command.plain().is_some_and(|file| workspace.join(file).exists())
            && let Some((program, rest)) = line.trim().split_once(' ')
        {
            command = fields.dialect.read(program, &|_| false)?;
            args.splice(..0, rest.split_whitespace().map(str::to_owned));
        }
        self.args = args.iter().map(|arg| fields.dialect.read(arg, &is_servers_own)).collect::<Result<_, _>>()?;

        let program = command.plain().map(PathBuf::from).unwrap_or_default();
        if program.ends_with("toolgate") && args.iter().any(|arg| arg == "stdio") {
            return Err("it is toolgate already".to_owned());
        }
        let cwd = fields.phrase(&["cwd"])?.unwrap_or_default();
        let Some(folder) = cwd.plain().map(|cwd| workspace.join(cwd).components().collect::<PathBuf>()) else {
            (self.command, self.cwd) = (Some(command), Some(cwd));
            return Ok(());
        };
        if folder != project {
            self.cwd = Some(SettingTemplate::literal(folder.to_string_lossy()));
            if program.is_relative() && program.components().count() > 1 {
                command =
                    SettingTemplate::literal(folder.join(program).components().collect::<PathBuf>().to_string_lossy());
            }
        }
        self.command = Some(command);
        Ok(())
    }

    fn read_address(&mut self, url: SettingTemplate, fields: &ServerFields<'_>) -> Result<(), String> {
        let written = url.written().to_ascii_lowercase();
        if !["http://", "https://", "${"].iter().any(|start| written.starts_with(start)) {
            return Err("toolgate reaches only http:// and https:// URLs".to_owned());
        }
        if crate::starter::port::is_gateway_url(&written) {
            return Err("it is toolgate already".to_owned());
        }
        self.url = Some(url);
        self.headers = fields.phrases(&["headers", "http_headers"])?;
        for (header, variable) in fields.phrases(&["env_http_headers"])? {
            self.headers.push((header, SettingTemplate::variable(&variable.written())?));
        }
        let variable = fields.phrase(&["bearer_token_env_var"])?.map(|name| SettingTemplate::variable(&name.written()));
        if let Some(token) = variable.transpose()?.or(fields.phrase(&["bearer_token"])?) {
            let mut bearer = SettingTemplate::literal("Bearer ");
            bearer.append(token);
            self.headers.retain(|(name, _)| !name.eq_ignore_ascii_case("authorization"));
            self.headers.push(("Authorization".to_owned(), bearer));
        }
        self.read_oauth(fields)
    }

    fn read_oauth(&mut self, outer: &ServerFields<'_>) -> Result<(), String> {
        let given = outer.get(&["oauth", "auth"]).and_then(|(_, oauth)| oauth.as_object());
        let is_on = given.map_or(outer.get(&["scopes"]).is_some(), |oauth| oauth.get("enabled") != Some(&json!(false)));
        if !is_on || self.has_authorization() {
            return Ok(());
        }
        let fields = ServerFields { settings: given.unwrap_or(outer.settings), dialect: Dialect { ..outer.dialect } };
        let id = fields.phrase(&["clientId", "client_id", "CLIENT_ID"])?;
        let mut secret = fields.phrase(&["clientSecret", "client_secret", "CLIENT_SECRET"])?;
        let issuer = fields.phrase(&["issuer"])?;
        if (issuer.is_none() || id.is_none()) && secret.take().is_some() {
            self.notes
                .push("its client secret was left out: add `client_secret` and `issuer` under `oauth`".to_owned());
        }
        let client = [("client_id", id), ("client_secret", secret), ("issuer", issuer)];
        self.client = client.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect();
        let scopes = match fields.get(&["scopes"]).or(outer.get(&["scopes"])) {
            Some((_, Value::String(scopes))) => Some(scopes.split_whitespace().collect()),
            Some((_, Value::Array(scopes))) => Some(scopes.iter().filter_map(Value::as_str).collect::<Value>()),
            _ => None,
        };
        let redirect =
            fields.get(&["redirectUri", "callback_url"]).and_then(|(_, uri)| url::Url::parse(uri.as_str()?).ok());
        let redirect = redirect.filter(|uri| matches!(uri.host_str(), Some("localhost" | "127.0.0.1")));
        let port = fields.get(&["callbackPort", "callback_port"]).and_then(|(_, port)| port.as_u64());
        let port = port.filter(|port| *port < 65_536).or_else(|| redirect.as_ref()?.port().map(u64::from));
        // Claude Code's clients are registered for `localhost`, and Codex's for `127.0.0.1`.
        let is_localhost = match &redirect {
            Some(uri) => uri.host_str() == Some("localhost"),
            None => fields.get(&["callbackPort", "clientId"]).is_some(),
        };
        let settings = [
            ("scopes", scopes),
            ("callback_port", port.map(Value::from)),
            ("callback_host", is_localhost.then(|| Value::from("localhost"))),
            ("callback_path", redirect.filter(|uri| uri.path() != "/callback").map(|uri| Value::from(uri.path()))),
        ];
        self.oauth = Some(settings.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect());
        Ok(())
    }

    pub(crate) fn has_authorization(&self) -> bool {
        self.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("authorization"))
    }

    /// Only a limit above toolgate's own is carried over: the harness may go on applying a lower one.
    fn read_timeouts(&mut self, fields: &ServerFields<'_>) {
        let limits = [
            ("timeout", 600.0, [("tool_timeout_sec", 1.0), ("timeout", 1000.0)]),
            ("start_timeout", 60.0, [("startup_timeout_sec", 1.0), ("startup_timeout_ms", 1000.0)]),
        ];
        for (setting, default, keys) in limits {
            let seconds = keys.iter().find_map(|(key, per_second)| Some(fields.parsed::<f64>(key)? / per_second));
            let seconds = seconds.filter(|seconds| *seconds > default).map(|seconds| seconds.ceil().min(86_400.0));
            self.timeouts.extend(seconds.map(|seconds| (setting, format!("{seconds}s"))));
        }
    }

    /// The keys that reach the server, as in toolgate's config.
    pub fn connection(&self, render: fn(&SettingTemplate) -> String) -> Map<String, Value> {
        let map = |pairs: &[(String, SettingTemplate)]| -> Map<_, _> {
            pairs.iter().map(|(name, value)| (name.clone(), render(value).into())).collect()
        };
        let oauth =
            self.oauth.clone().map(|settings| map(&self.client).into_iter().chain(settings).collect::<Map<_, _>>());
        let keys = [
            ("command", json!(self.command.as_ref().map(render))),
            ("args", self.args.iter().map(render).collect()),
            ("env", map(&self.env).into()),
            ("cwd", json!(self.cwd.as_ref().map(render))),
            ("url", json!(self.url.as_ref().map(render))),
            ("headers", map(&self.headers).into()),
            ("auth", json!(oauth.as_ref().map(|_| "oauth"))),
            ("oauth", json!(oauth)),
        ];
        let timeouts = self.timeouts.iter().map(|(key, time)| (*key, json!(time)));
        let given =
            keys.into_iter().chain(timeouts).filter(|(_, value)| ![json!(null), json!([]), json!({})].contains(value));
        given.map(|(key, value)| (key.to_owned(), value)).collect()
    }
}

/// `My_Server.v2` as `my-server-v2`.
fn accepted_name(name: &str) -> String {
    if name.parse::<toolgate_core::config::ServerName>().is_ok() {
        return name.to_owned();
    }
    let words: Vec<_> = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    if words.is_empty() { "server".to_owned() } else { words.join("-").to_ascii_lowercase() }
}

/// People keep such a file out of version control, so none of its values is copied.
fn env_file(file: &Path) -> Result<Vec<(String, SettingTemplate)>, String> {
    static LINE: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
        Regex::new(r#"(?m)^[ \t]*(?:export +)?([A-Za-z_][A-Za-z0-9_]*)[ \t]*=[ \t]*(?:"([^"]*)"|'([^']*)'|([^\n#]*))"#)
    });
    let text = read_text(file).map_err(|error| format!("its `envFile` cannot be read: {error}"))?;
    let lines = LINE.as_ref().map_err(ToString::to_string)?.captures_iter(&text).map(|line| line.extract());
    let secret =
        |name: &str, value: &str| TemplatePart::Secret { variable: name.to_owned(), value: value.trim().to_owned() };
    Ok(lines.map(|(_, [name, value])| (name.to_owned(), SettingTemplate(vec![secret(name, value)]))).collect())
}

/// A server's settings in a harness's config, each of which may go by several names.
struct ServerFields<'a> {
    settings: &'a Map<String, Value>,
    dialect: Dialect<'a>,
}

impl ServerFields<'_> {
    fn get(&self, keys: &[&str]) -> Option<(&String, &Value)> {
        let mut given = keys.iter().filter_map(|key| self.settings.get_key_value(*key));
        given.find(|(_, value)| !value.is_null() && *value != "")
    }

    /// A number or a boolean, with or without quotes around it.
    fn parsed<T: std::str::FromStr>(&self, key: &str) -> Option<T> {
        scalar(self.get(&[key])?.1)?.trim().to_ascii_lowercase().parse().ok()
    }

    fn phrase(&self, keys: &[&str]) -> Result<Option<SettingTemplate>, String> {
        let Some((key, value)) = self.get(keys) else { return Ok(None) };
        self.dialect.read(value.as_str().ok_or_else(|| format!("`{key}` must be text"))?, &|_| false).map(Some)
    }

    fn texts(&self, keys: &[&str]) -> Result<Option<Vec<String>>, String> {
        let Some((key, value)) = self.get(keys) else { return Ok(None) };
        let texts = value.as_array().and_then(|items| items.iter().map(scalar).collect());
        texts.map(Some).ok_or_else(|| format!("`{key}` must be a list of texts"))
    }

    fn phrases(&self, keys: &[&str]) -> Result<Vec<(String, SettingTemplate)>, String> {
        let Some((key, value)) = self.get(keys) else { return Ok(Vec::new()) };
        let fault = || format!("`{key}` must map names to texts");
        let given = value.as_object().ok_or_else(fault)?.iter().filter(|(_, value)| !value.is_null());
        given
            .map(|(name, value)| Ok((name.clone(), self.dialect.read(&scalar(value).ok_or_else(fault)?, &|_| false)?)))
            .collect()
    }
}

fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}
