//! A real Prometheus that scrapes what a test gives it, and the small server that it scrapes.
//!
//! It blocks and stands alone, so that unit tests can include it with `#[path]`.

// Each test binary that includes this file uses a different part of it.
#![allow(dead_code)]

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{fs, thread};

use serde_json::json;
use tempfile::TempDir;

/// Gives every request the same reply, on loopback.
pub struct Server {
    pub address: String,
    /// The reply as it goes on the wire, and each request so far.
    state: Arc<Mutex<(String, Vec<String>)>>,
}

impl Server {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { address: listener.local_addr().unwrap().to_string(), state: Arc::default() };
        let state = Arc::downgrade(&server.state);
        thread::spawn(move || {
            while let (Ok((mut stream, _)), Some(state)) = (listener.accept(), state.upgrade()) {
                let request = read_request(&stream).unwrap_or_default();
                let mut state = state.lock().unwrap();
                state.1.push(request);
                // The client may have read enough.
                let _ = stream.write_all(state.0.as_bytes());
            }
        });
        server.answer(200, "", "");
        server
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Each line of `headers` ends with CRLF.
    pub fn answer(&self, status: u16, headers: &str, body: &str) {
        let length = body.len();
        self.send(&format!(
            "HTTP/1.1 {status} X\r\n{headers}content-length: {length}\r\nconnection: close\r\n\r\n{body}"
        ));
    }

    pub fn send(&self, reply: &str) {
        reply.clone_into(&mut self.state.lock().unwrap().0);
    }

    pub fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.state.lock().unwrap().1)
    }
}

fn read_request(stream: &TcpStream) -> Option<String> {
    let (mut reader, mut request) = (BufReader::new(stream), String::new());
    while !request.ends_with("\r\n\r\n") && reader.read_line(&mut request).ok()? > 0 {}
    let length = request.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    reader.take(length.unwrap_or(0)).read_to_string(&mut request).ok()?;
    Some(request)
}

/// It is stopped when this is dropped.
pub struct Prometheus {
    /// With a path, as behind an ingress.
    pub url: String,
    address: String,
    exporter: Server,
    process: Child,
    folder: TempDir,
}

impl Prometheus {
    pub fn start() -> Self {
        let install = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/prometheus/install");
        let path = String::from_utf8(Command::new(install).stderr(Stdio::inherit()).output().unwrap().stdout).unwrap();
        let (exporter, folder) = (Server::start(), TempDir::new().unwrap());
        let job = json!({
            "job_name": "test", "honor_labels": true, "scrape_interval": "250ms",
            "static_configs": [{"targets": [exporter.address]}],
        });
        fs::write(folder.path().join("prometheus.yml"), json!({"scrape_configs": [job]}).to_string()).unwrap();
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        // It runs until its input closes, so it ends with the tests even when they are killed.
        let script =
            r#"prometheus --web.listen-address="$0" --web.route-prefix=/prom 2>log & read _; kill -9 $!; wait"#;
        let mut command = Command::new("/bin/sh");
        command.args(["-c", script, &address]).env_clear().env("PATH", path.trim()).current_dir(folder.path());
        let process = command.stdin(Stdio::piped()).spawn().unwrap();
        Self { url: format!("http://{address}/prom"), address, exporter, process, folder }
    }

    /// Exposes these metrics and no others, and waits until a query sees them.
    pub fn expose(&self, metrics: &str) {
        let (mark, started) = (fastrand::u32(1..), Instant::now());
        self.exporter.answer(200, "content-type: text/plain; version=0.0.4\r\n", &format!("{metrics}\nmark {mark}\n"));
        while !self.mark().is_ok_and(|reply| reply.contains(&format!("\"{mark}\""))) {
            let log = || fs::read_to_string(self.folder.path().join("log")).unwrap_or_default();
            assert!(started.elapsed() < Duration::from_secs(90), "Prometheus has not scraped:\n{}", log());
            thread::sleep(Duration::from_millis(100));
        }
    }

    fn mark(&self) -> std::io::Result<String> {
        let (mut stream, mut reply) = (TcpStream::connect(&self.address)?, String::new());
        stream.write_all(b"GET /prom/api/v1/query?query=mark HTTP/1.0\r\n\r\n")?;
        stream.read_to_string(&mut reply).map(|_| reply)
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        // This closes its input first.
        let _ = self.process.wait();
    }
}
