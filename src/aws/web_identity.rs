//! Credentials for a role, in exchange for the OIDC token of a GitHub Actions job.

use std::fmt;
use std::time::{Duration, SystemTime};

use aws_config::SdkConfig;
use aws_credential_types::Credentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, future};
use backon::Retryable as _;

use super::fault::{self, Fault};
use crate::model::partition::Partition;
use crate::ports::{Error, ErrorKind};
use crate::retry;

const TOKEN_TIMEOUT: Duration = Duration::from_secs(20);
const TOKEN_ATTEMPTS: usize = 3;

/// A role, and where the runner hands out the tokens that it trusts.
#[derive(Clone)]
pub struct WebIdentity {
    pub role_arn: String,
    /// Shown in CloudTrail.
    pub session_name: String,
    pub request_url: String,
    pub request_token: String,
}

impl WebIdentity {
    /// STS would blame the token, and not the role.
    pub(super) fn check_region(&self, region: &str) -> Result<(), Error> {
        let partition = Partition::of(region);
        let Some(other) = partition.other_in(&self.role_arn) else { return Ok(()) };
        let message =
            format!("it is in partition {other}, so it cannot act in {region}; name a role in {}", partition.id);
        Err(Error::new(ErrorKind::Refused, format!("assuming role {}", self.role_arn), message))
    }
}

/// A token lasts minutes and a session an hour, so each new session starts with a new token.
#[derive(Debug)]
pub struct Exchange {
    identity: WebIdentity,
    audience: &'static str,
    sts: aws_sdk_sts::Client,
}

impl Exchange {
    pub fn new(identity: &WebIdentity, partition: &Partition, config: &SdkConfig) -> Self {
        Self { identity: identity.clone(), audience: partition.audience, sts: aws_sdk_sts::Client::new(config) }
    }

    async fn credentials(&self) -> Result<Credentials, String> {
        let WebIdentity { role_arn, session_name, .. } = &self.identity;
        let token = self.token().await?;
        let request = self.sts.assume_role_with_web_identity().role_arn(role_arn).role_session_name(session_name);
        let reply = request.web_identity_token(&token).send().await.map_err(|error| {
            let why = Fault::of(&error).to_string().replace(&token, "[redacted]");
            format!("sts:AssumeRoleWithWebIdentity for {role_arn} failed: {why}")
        })?;
        let keys = reply.credentials.ok_or("sts:AssumeRoleWithWebIdentity gave no credentials")?;
        let expiry = SystemTime::try_from(keys.expiration).ok();
        Ok(Credentials::new(keys.access_key_id, keys.secret_access_key, Some(keys.session_token), expiry, "oidc"))
    }

    async fn token(&self) -> Result<String, String> {
        let attempts = (|| self.ask_runner()).retry(retry::backoff(TOKEN_ATTEMPTS));
        let reply = attempts.when(|error| !error.status().is_some_and(|status| status.is_client_error())).await;
        let reply =
            reply.map_err(|error| format!("the runner gave no OIDC token: {}", fault::causes(&error.without_url())))?;
        let token = reply["value"].as_str().filter(|token| !token.is_empty());
        Ok(token.ok_or("the runner's reply holds no OIDC token")?.to_owned())
    }

    async fn ask_runner(&self) -> reqwest::Result<serde_json::Value> {
        let WebIdentity { request_url, request_token, .. } = &self.identity;
        let http = reqwest::Client::builder().user_agent("poolwright").timeout(TOKEN_TIMEOUT).build()?;
        let request = http.get(request_url).query(&[("audience", self.audience)]).bearer_auth(request_token);
        request.send().await?.error_for_status()?.json().await
    }
}

impl ProvideCredentials for Exchange {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        future::ProvideCredentials::new(async { self.credentials().await.map_err(CredentialsError::provider_error) })
    }
}

/// Without the runner's token.
impl fmt::Debug for WebIdentity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WebIdentity").field("role_arn", &self.role_arn).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_role_acts_only_in_its_own_partition() {
        let identity = WebIdentity {
            role_arn: "arn:aws-cn:iam::123456789012:role/apply".into(),
            session_name: String::new(),
            request_url: String::new(),
            request_token: String::new(),
        };
        assert_eq!(identity.check_region("cn-north-1"), Ok(()));
        assert!(identity.check_region("us-west-2").unwrap_err().message.contains("partition aws-cn"));
    }
}
