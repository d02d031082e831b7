//! A faulty network between the binary and an account of the AWS fixture.
//!
//! Each connection carries one request. The fixture checks no signature, so a rule may also edit the request.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use super::moto::Moto;

/// A status and a body.
pub type Reply = (u16, String);

#[derive(Clone, Debug)]
pub enum Fault {
    /// Closes the connection, and passes nothing on.
    DropRequest,
    /// Answers, and passes nothing on.
    Refuse(Reply),
    /// Like those below, this comes after the account has carried the request out.
    DropReply,
    Replace(Reply),
    /// Closes the connection halfway through the body.
    Cut,
    /// The same, in a reply that states no length, so that to HTTP nothing is amiss.
    CutUnseen,
    /// Sends the body in two halves, this far apart.
    Pause(Duration),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Request {
    pub method: String,
    /// The path and the query.
    pub target: String,
    pub body: String,
}

/// A request, and what its signature says.
pub struct Signed {
    pub request: Request,
    pub access_key: String,
    pub service: String,
}

impl Request {
    /// Empty for EKS and SSM, which take no form.
    pub fn action(&self) -> &str {
        self.body.strip_prefix("Action=").and_then(|rest| rest.split('&').next()).unwrap_or_default()
    }
}

impl Signed {
    pub fn is_write(&self) -> bool {
        match self.service.as_str() {
            "eks" => self.request.method != "GET",
            "ssm" => false,
            _ => !["Describe", "Get", "List"].iter().any(|verb| self.request.action().starts_with(verb)),
        }
    }
}

/// Serves until the tests end, and gives the value for `AWS_ENDPOINT_URL`.
pub fn serve(aws: &Moto, rule: impl FnMut(&mut Signed) -> Option<Fault> + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (account, rule) = (aws.endpoint.replace("http://", ""), Arc::new(Mutex::new(rule)));
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let (account, rule) = (account.clone(), rule.clone());
            // A client may hang up at any point.
            thread::spawn(move || relay(&client, &account, |signed| rule.lock().unwrap()(signed)));
        }
    });
    url
}

fn relay(mut client: &TcpStream, account: &str, rule: impl Fn(&mut Signed) -> Option<Fault>) -> io::Result<()> {
    client.set_nodelay(true)?;
    let asked = Message::read(client)?;
    let mut signed = asked.signed().ok_or(io::ErrorKind::InvalidData)?;
    let fault = rule(&mut signed);
    let invented = |(status, body): &Reply| Message {
        start: format!("HTTP/1.1 {status} Status"),
        headers: Vec::new(),
        body: body.clone().into_bytes(),
    };
    let reply = match &fault {
        Some(Fault::DropRequest) => return Ok(()),
        Some(Fault::Refuse(reply)) => invented(reply),
        _ => {
            let Request { method, target, body } = signed.request;
            let request = Message { start: format!("{method} {target} HTTP/1.1"), body: body.into_bytes(), ..asked };
            let mut server = TcpStream::connect(account)?;
            server.write_all(&[&request.head(true)[..], &request.body].concat())?;
            Message::read(&server)?
        }
    };
    let reply = if let Some(Fault::Replace(other)) = &fault { invented(other) } else { reply };
    let (first, second) = reply.body.split_at(reply.body.len() / 2);
    match fault {
        Some(Fault::DropReply) => Ok(()),
        Some(Fault::Cut) => client.write_all(&[&reply.head(true), first].concat()),
        Some(Fault::CutUnseen) => client.write_all(&[&reply.head(false), first].concat()),
        Some(Fault::Pause(pause)) => {
            client.write_all(&[&reply.head(true), first].concat())?;
            thread::sleep(pause);
            client.write_all(second)
        }
        _ => client.write_all(&[&reply.head(true), first, second].concat()),
    }
}

struct Message {
    start: String,
    /// Without the length.
    headers: Vec<String>,
    body: Vec<u8>,
}

impl Message {
    fn read(stream: &TcpStream) -> io::Result<Self> {
        let mut reader = BufReader::new(stream);
        let mut lines = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let start = lines.next().ok_or(io::ErrorKind::UnexpectedEof)?;
        let (lengths, headers): (Vec<_>, Vec<_>) = lines.partition(|line| line.starts_with("content-length:"));
        let length = lengths.first().and_then(|line| line.rsplit(' ').next()?.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        reader.read_exact(&mut body)?;
        Ok(Self { start, headers, body })
    }

    fn signed(&self) -> Option<Signed> {
        let mut start = self.start.split(' ').map(str::to_owned);
        let body = String::from_utf8(self.body.clone()).ok()?;
        let (_, scope) = self.headers.iter().find_map(|line| line.split_once("Credential="))?;
        let mut scope = scope.split('/').map(str::to_owned);
        let request = Request { method: start.next()?, target: start.next()?, body };
        Some(Signed { request, access_key: scope.next()?, service: scope.nth(2)? })
    }

    fn head(&self, with_length: bool) -> Vec<u8> {
        let mut lines = [std::slice::from_ref(&self.start), &self.headers].concat();
        lines.extend(with_length.then(|| format!("content-length: {}", self.body.len())));
        (lines.join("\r\n") + "\r\nconnection: close\r\n\r\n").into_bytes()
    }
}
