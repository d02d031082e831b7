//! Rejects a successful HTTP reply whose body is truncated or did not come from AWS.
//!
//! The SDK reads truncated XML as a shorter list, and ignores the reply to a write that has no output. Behind a proxy,
//! a truncated list would look like missing resources, and a sign-in page like a successful write.

use aws_smithy_runtime_api::client::http::{
    HttpClient, HttpConnector, HttpConnectorFuture, HttpConnectorSettings, SharedHttpClient, SharedHttpConnector,
};
use aws_smithy_runtime_api::client::orchestrator::HttpRequest;
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;
use aws_smithy_types::byte_stream::ByteStream;

#[derive(Debug)]
pub struct WholeReplies<T>(pub T);

impl HttpClient for WholeReplies<SharedHttpClient> {
    fn http_connector(&self, settings: &HttpConnectorSettings, components: &RuntimeComponents) -> SharedHttpConnector {
        SharedHttpConnector::new(WholeReplies(self.0.http_connector(settings, components)))
    }
}

impl HttpConnector for WholeReplies<SharedHttpConnector> {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        // The services that take a form answer in XML, CloudWatch in CBOR, and the others in JSON.
        let is_whole: fn(&[u8]) -> bool = match request.headers().get("content-type").unwrap_or_default() {
            kind if kind.contains("x-www-form-urlencoded") => is_whole_xml,
            kind if kind.contains("cbor") => is_cbor_map,
            _ => is_whole_json,
        };
        let reply = self.0.call(request);
        HttpConnectorFuture::new(async move {
            let mut reply = reply.await?;
            if reply.status().is_success() {
                let body = ByteStream::new(reply.take_body()).collect().await;
                let body = body.map_err(|error| ConnectorError::io(error.into()))?.into_bytes();
                if !is_whole(body.trim_ascii()) {
                    return Err(ConnectorError::io("the body is cut short, or is not from AWS".into()));
                }
                *reply.body_mut() = body.into();
            }
            Ok(reply)
        })
    }
}

/// Whether the last tag ends the root, whose name is the action's with `Response` after it.
fn is_whole_xml(body: &[u8]) -> bool {
    let tag = String::from_utf8_lossy(body.rsplit(|&byte| byte == b'<').next().unwrap_or_default());
    let ended = tag.strip_prefix('/').and_then(|rest| rest.strip_suffix('>')).or(tag.strip_suffix("/>"));
    ended.and_then(|inside| inside.split_whitespace().next()).is_some_and(|name| name.ends_with("Response"))
}

/// An action without output may send nothing. For the others, the SDK refuses JSON that stops short.
fn is_whole_json(body: &[u8]) -> bool {
    body.is_empty() || (body.starts_with(b"{") && body.ends_with(b"}"))
}

/// The SDK refuses CBOR that stops short, but reads an empty body as an empty list.
fn is_cbor_map(body: &[u8]) -> bool {
    matches!(body.first(), Some(0xa0..=0xbf))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_document_is_whole_only_at_its_last_byte() {
        for whole in [
            "<?xml version=\"1.0\"?><ListResponse><ListResult><Items/><Next>a</Next></ListResult></ListResponse>",
            "<DeleteResponse xmlns=\"https://example.com/doc/\"/>",
        ] {
            let lengths = (0..=whole.len()).filter(|&length| is_whole_xml(&whole.as_bytes()[..length]));
            assert_eq!(Vec::from_iter(lengths), [whole.len()]);
        }
    }
}
