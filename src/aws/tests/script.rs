//! An HTTP client that answers from a script, so that these tests can run in paused time.

use std::sync::{Arc, Mutex};

use aws_smithy_runtime_api::client::http::{HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use percent_encoding::percent_decode;

use crate::aws::Aws;

#[derive(Clone, Debug)]
pub enum Reply {
    Http(u16, String),
    Unreachable,
    Dropped,
    Silence,
}

impl Reply {
    pub async fn send(self) -> Result<HttpResponse, ConnectorError> {
        match self {
            Self::Http(status, body) => Ok(HttpResponse::new(status.try_into().unwrap(), body.into())),
            Self::Unreachable => Err(ConnectorError::io("client error (Connect): connection refused".into())),
            Self::Dropped => Err(ConnectorError::io("connection reset".into())),
            Self::Silence => std::future::pending().await,
        }
    }
}

/// A success in the query protocol, which all but EC2, EKS and SSM speak.
pub fn result(action: &str, xml: &str) -> Reply {
    Reply::Http(200, format!("<{action}Response><{action}Result>{xml}</{action}Result></{action}Response>"))
}

pub fn refusal(status: u16, code: &str, message: &str) -> Reply {
    let error = format!("<Error><Code>{code}</Code><Message>{message}</Message></Error>");
    Reply::Http(status, format!("<ErrorResponse>{error}</ErrorResponse>"))
}

/// Gives its replies in order, and the last one for ever.
#[derive(Clone, Debug)]
pub struct Script {
    replies: Vec<Reply>,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Script {
    /// The decoded body of each request so far.
    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

pub fn scripted(replies: impl Into<Vec<Reply>>) -> (Aws, Script) {
    let script = Script { replies: replies.into(), requests: Arc::default() };
    let connector = SharedHttpConnector::new(script.clone());
    (Aws::over(http_client_fn(move |_, _| connector.clone()), "http://127.0.0.1", "us-west-2"), script)
}

impl HttpConnector for Script {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let mut requests = self.requests.lock().unwrap();
        let reply = self.replies[requests.len().min(self.replies.len() - 1)].clone();
        requests.push(percent_decode(request.body().bytes().unwrap()).decode_utf8_lossy().into_owned());
        HttpConnectorFuture::new(reply.send())
    }
}
