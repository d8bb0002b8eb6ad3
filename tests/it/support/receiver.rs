//! A webhook's receiver, which answers only when it is told to.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc;

use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::PATIENCE;

pub struct Receiver {
    pub url: String,
    deliveries: mpsc::Receiver<Delivery>,
}

/// A request that has not been answered yet.
pub struct Delivery {
    pub headers: HashMap<String, String>,
    pub body: String,
    stream: TcpStream,
}

impl Receiver {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/services/a-secret-path", listener.local_addr().unwrap());
        let (sender, deliveries) = mpsc::channel();
        std::thread::spawn(move || {
            for stream in listener.incoming().map_while(Result::ok) {
                let mut reader = BufReader::new(&stream);
                let lines = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
                let headers: HashMap<String, String> = lines
                    .filter_map(|line| line.split_once(": ").map(|(name, value)| (name.into(), value.into())))
                    .collect();
                let mut body = String::new();
                reader.take(headers["content-length"].parse().unwrap()).read_to_string(&mut body).unwrap();
                let _ = sender.send(Delivery { headers, body, stream });
            }
        });
        Self { url, deliveries }
    }

    #[track_caller]
    pub fn next(&self) -> Delivery {
        self.deliveries.recv_timeout(PATIENCE).unwrap()
    }
}

impl Delivery {
    pub fn answer(&mut self, status: u16) {
        write!(self.stream, "HTTP/1.1 {status} X\r\ncontent-length: 0\r\nconnection: close\r\n\r\n").unwrap();
    }

    /// As Standard Webhooks signs.
    pub fn is_signed_with(&self, key: &str) -> bool {
        let signed = format!("{}.{}.{}", self.headers["webhook-id"], self.headers["webhook-timestamp"], self.body);
        let signature = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes()), signed.as_bytes());
        self.headers["webhook-signature"] == format!("v1,{}", STANDARD.encode(signature))
    }
}
