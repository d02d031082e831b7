//! Google's Application Default Credentials.
//!
//! The library's errors can quote the credentials file or the token endpoint's reply, so none is passed on.

use std::time::Duration;

use google_cloud_auth::credentials::{Builder, CacheableResource, Credentials};
use http::{Extensions, HeaderMap};
use tokio::sync::Mutex;

use crate::ports::{Error, ErrorKind, GOOGLE_SIGN_IN, Result};

const TIMEOUT: Duration = Duration::from_secs(30);

/// The OAuth error codes that tell a user what to mend.
const CODES: [&str; 6] =
    ["invalid_grant", "invalid_client", "invalid_target", "invalid_request", "unauthorized_client", "access_denied"];

pub struct Tokens(Mutex<Credentials>);

fn credentials() -> Result<Credentials> {
    Builder::default().build().map_err(|cause| {
        let what = if cause.is_loading() { "cannot be read" } else { "is not of a form that Google documents" };
        Error::new(ErrorKind::Credentials, GOOGLE_SIGN_IN, format!("the credentials file {what}"))
    })
}

impl Tokens {
    pub fn find() -> Result<Self> {
        credentials().map(Mutex::new).map(Self)
    }

    /// Drops the token in use, which the library would keep until its stated end.
    pub async fn renew(&self) -> Result<()> {
        *self.0.lock().await = credentials()?;
        Ok(())
    }

    /// The headers that authorise a request. The library keeps the token fresh.
    pub async fn headers(&self) -> Result<HeaderMap> {
        let fail = |kind, message: &str| Err(Error::new(kind, GOOGLE_SIGN_IN, message));
        let credentials = self.0.lock().await.clone();
        match tokio::time::timeout(TIMEOUT, credentials.headers(Extensions::new())).await {
            Ok(Ok(CacheableResource::New { data, .. })) => Ok(data),
            Ok(Ok(CacheableResource::NotModified)) => fail(ErrorKind::Credentials, "no token was given"),
            Ok(Err(cause)) if cause.is_transient() => {
                fail(ErrorKind::Unavailable, "the token endpoint or metadata server gave no token")
            }
            Ok(Err(cause)) => {
                let said = format!("{cause:?}");
                let code = CODES.iter().find(|code| said.contains(**code)).map(|code| format!(" ({code})"));
                fail(ErrorKind::Credentials, &format!("they were not accepted{}", code.unwrap_or_default()))
            }
            Err(_) => fail(ErrorKind::Unavailable, &format!("no token came within {} seconds", TIMEOUT.as_secs())),
        }
    }
}
