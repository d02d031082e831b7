//! `git http-backend` on loopback, behind a password.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread;

use base64::prelude::{BASE64_STANDARD, Engine as _};

/// Serves `repository` at `/.git` until the tests end.
pub fn serve(repository: PathBuf, token: &'static str) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    // A client may be killed at any point of a request.
    thread::spawn(move || listener.incoming().flatten().for_each(|stream| _ = answer(&stream, &repository, token)));
    address
}

fn answer(mut stream: &TcpStream, repository: &Path, token: &str) -> Option<()> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
    let mut body = vec![0; header("Content-Length: ").parse().unwrap_or(0)];
    reader.read_exact(&mut body).ok()?;
    if !BASE64_STANDARD.decode(header("Authorization: Basic ")).ok()?.ends_with(format!(":{token}").as_bytes()) {
        let refusal = "401 Unauthorized\r\nWWW-Authenticate: Basic realm=\"git\"\r\nContent-Length: 0";
        return write!(stream, "HTTP/1.1 {refusal}\r\nConnection: close\r\n\r\n").ok();
    }
    let mut request = head.first()?.split(' ');
    let (method, target) = (request.next()?, request.next()?);
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let mut backend = Command::new("git");
    backend.arg("http-backend").env_clear().env("PATH", std::env::var_os("PATH")?);
    backend.env("GIT_PROJECT_ROOT", repository).env("GIT_HTTP_EXPORT_ALL", "1").env("REQUEST_METHOD", method);
    backend.env("PATH_INFO", path).env("QUERY_STRING", query).env("CONTENT_TYPE", header("Content-Type: "));
    let mut backend = backend.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    backend.stdin.take().unwrap().write_all(&body).unwrap();
    let reply = backend.wait_with_output().unwrap().stdout;
    let length = reply.len() - reply.windows(4).position(|four| four == b"\r\n\r\n")? - 4;
    write!(stream, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {length}\r\n").ok()?;
    stream.write_all(&reply).ok()
}
