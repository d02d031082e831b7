//! A webhook on loopback, which keeps what it accepts.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use axum::extract::State;
use axum::http::{StatusCode, Uri};
use serde_json::Value;

/// The part of the URL that must never be printed.
pub const SECRET: &str = "T0-B0-s3cret-token";

#[derive(Default)]
struct Inbox {
    refusals: VecDeque<u16>,
    accepted: Vec<Value>,
}

pub struct Webhook {
    pub url: String,
    inbox: Arc<Mutex<Inbox>>,
    _server: tokio::runtime::Runtime,
}

impl Webhook {
    pub fn start() -> Self {
        let server = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = server.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let (url, inbox) = (format!("http://{}/services/{SECRET}", listener.local_addr().unwrap()), Arc::default());
        let answer = async |State(inbox): State<Arc<Mutex<Inbox>>>, uri: Uri, body: String| {
            let mut inbox = inbox.lock().unwrap();
            let status = inbox.refusals.pop_front().unwrap_or_else(|| {
                inbox.accepted.push(serde_json::from_str(&body).unwrap());
                200
            });
            (StatusCode::from_u16(status).unwrap(), [("location", uri.to_string())], uri.to_string())
        };
        let routes = axum::Router::new().fallback(answer).with_state(Arc::clone(&inbox));
        server.spawn(async { axum::serve(listener, routes).await });
        Self { url, inbox, _server: server }
    }

    /// Answers the next requests with these statuses, in replies that repeat the URL.
    pub fn refuse(&self, statuses: &[u16]) {
        self.inbox.lock().unwrap().refusals.extend(statuses);
    }

    /// The bodies accepted since they were last taken.
    pub fn take(&self) -> Vec<Value> {
        std::mem::take(&mut self.inbox.lock().unwrap().accepted)
    }

    pub fn take_events(&self) -> Vec<String> {
        self.take().iter().map(|body| body["event"].as_str().unwrap().to_owned()).collect()
    }
}
