//! An OTLP receiver for JSON over HTTP, which can be made to fail.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use crate::support::*;

#[derive(Clone, Copy, Default)]
pub enum Health {
    #[default]
    Up,
    /// Answers 503.
    Down,
    /// Reads a request, and never answers.
    Silent,
    /// Answers 413 to a body above this size.
    Limited(usize),
    /// Gives this answer, which ends with its headers, to a body that holds the text.
    Refusing(&'static str, &'static str),
    /// Takes a body that holds the text, but says that it dropped one record.
    Dropping(&'static str),
}

#[derive(Default)]
struct State {
    health: Health,
    /// Each request's head, taken or not.
    heads: Vec<String>,
    /// When each request with log records came.
    log_requests: Vec<Instant>,
    taken: Vec<Value>,
}

pub struct Collector {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Collector {
    pub fn start(health: Health) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new(State { health, ..State::default() }));
        let shared = state.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().map_while(Result::ok) {
                let state = shared.clone();
                std::thread::spawn(move || receive(stream, &state));
            }
        });
        Self { url, state }
    }

    pub fn project(&self, config: &str, policy: &str) -> Project {
        Project::new(config, policy)
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", &self.url)
            .env("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json")
            .env("OTEL_BSP_SCHEDULE_DELAY", "50")
    }

    pub fn set(&self, health: Health) {
        self.state.lock().health = health;
    }

    pub fn heads(&self) -> String {
        self.state.lock().heads.concat()
    }

    pub fn log_requests(&self) -> Vec<Instant> {
        self.state.lock().log_requests.clone()
    }

    pub fn everything(&self) -> String {
        json!(self.state.lock().taken).to_string()
    }

    pub fn logs(&self) -> Vec<Value> {
        self.items(["resourceLogs", "scopeLogs", "logRecords"])
    }

    pub fn spans(&self) -> Vec<Value> {
        self.items(["resourceSpans", "scopeSpans", "spans"])
    }

    /// Of calls' events. Each look at the journal adds a record of another kind.
    pub fn seqs(&self) -> Vec<i64> {
        self.logs()
            .iter()
            .filter(|log| attribute(log, "toolgate.call").is_some())
            .map(|log| attribute(log, "toolgate.seq").unwrap().parse().unwrap())
            .collect()
    }

    fn items(&self, path: [&str; 3]) -> Vec<Value> {
        let step = |values: Vec<Value>, key: &str| {
            values.iter().flat_map(|value| value[key].as_array().cloned().unwrap_or_default()).collect()
        };
        path.into_iter().fold(self.state.lock().taken.clone(), step)
    }
}

/// A string or integer attribute, as text.
pub fn attribute<'a>(item: &'a Value, key: &str) -> Option<&'a str> {
    let value = &item["attributes"].as_array()?.iter().find(|attribute| attribute["key"] == key)?["value"];
    value["stringValue"].as_str().or(value["intValue"].as_str())
}

fn receive(stream: TcpStream, state: &Mutex<State>) -> Option<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            stream.read_line(&mut head).ok().filter(|read| *read > 0)?;
        }
        let mut body = vec![0; head.lines().find_map(|line| line.strip_prefix("content-length: "))?.parse().ok()?];
        stream.read_exact(&mut body).ok()?;
        let mut state = state.lock();
        state.heads.push(head);
        let holds = |text: &str| String::from_utf8_lossy(&body).contains(text);
        if holds("resourceLogs") {
            state.log_requests.push(Instant::now());
        }
        let (status, answer) = match state.health {
            Health::Silent => continue,
            Health::Down => ("503 -", "{}"),
            Health::Limited(bytes) if body.len() > bytes => ("413 -", "{}"),
            Health::Refusing(status, text) if holds(text) => (status, r#"{"message":"too old"}"#),
            Health::Dropping(text) if holds(text) => {
                ("200 -", r#"{"partialSuccess":{"rejectedLogRecords":"1","errorMessage":"too long"}}"#)
            }
            _ => ("200 -", "{}"),
        };
        if status == "200 -" {
            state.taken.push(serde_json::from_slice(&body).unwrap());
        }
        write!(stream.get_mut(), "HTTP/1.1 {status}\r\ncontent-length: {}\r\n\r\n{answer}", answer.len()).ok()?;
    }
}
