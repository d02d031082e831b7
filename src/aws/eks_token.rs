//! Bearer tokens for an EKS cluster: a presigned `GetCallerIdentity` request that names the cluster.

use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use aws_credential_types::Credentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SignatureLocation, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::credentials::CredentialCache;
use crate::model::partition::Partition;
use crate::ports::{Error, ErrorKind, Result, Tokens};

/// EKS takes a token for 15 minutes from its signing, whatever the URL says; the reference client renews at 14.
const LIFETIME: Duration = Duration::from_mins(14);
const STATED_EXPIRY: Duration = Duration::from_mins(1);

pub struct EksTokens {
    pub(super) credential_cache: CredentialCache,
    pub(super) region: String,
    pub(super) cluster: String,
}

#[async_trait]
impl Tokens for EksTokens {
    async fn token(&self) -> Result<(String, Duration)> {
        let credentials = self.credential_cache.credentials().await?;
        let now = SystemTime::now();
        // A token dies with the credentials that signed it.
        let left = credentials.expiry().map_or(LIFETIME, |expiry| expiry.duration_since(now).unwrap_or_default());
        let token = token(credentials, &self.region, &self.cluster, now)
            .map_err(|cause| Error::new(ErrorKind::Credentials, "signing an EKS token", cause.to_string()))?;
        Ok((token, left.min(LIFETIME)))
    }
}

fn token(
    credentials: Credentials,
    region: &str,
    cluster: &str,
    now: SystemTime,
) -> std::result::Result<String, Box<dyn std::error::Error>> {
    let domain = Partition::of(region).dns_suffix;
    let url = format!("https://sts.{region}.{domain}/?Action=GetCallerIdentity&Version=2011-06-15");
    let mut settings = SigningSettings::default();
    settings.signature_location = SignatureLocation::QueryParams;
    settings.expires_in = Some(STATED_EXPIRY);
    let identity = credentials.into();
    let params =
        SigningParams::builder().identity(&identity).region(region).name("sts").time(now).settings(settings).build()?;
    let signable =
        SignableRequest::new("GET", &url, [("x-k8s-aws-id", cluster)].into_iter(), SignableBody::Bytes(&[]))?;
    let (instructions, _) = sign(signable, &params.into())?.into_parts();
    let mut request = http::Request::get(&url).body(())?;
    instructions.apply_to_request_http1x(&mut request);
    Ok(format!("k8s-aws-v1.{}", URL_SAFE_NO_PAD.encode(request.uri().to_string())))
}

#[cfg(test)]
mod tests {
    use aws_sdk_sts::config::endpoint::{DefaultResolver, Params, ResolveEndpoint};

    use super::*;

    fn signed_url(region: &str) -> String {
        let credentials = Credentials::new("dummy-key", "dummy-secret", None, None, "test");
        let now = SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000);
        let token = token(credentials, region, "prod", now).unwrap();
        String::from_utf8(URL_SAFE_NO_PAD.decode(token.strip_prefix("k8s-aws-v1.").unwrap()).unwrap()).unwrap()
    }

    #[tokio::test]
    async fn a_token_names_the_host_that_the_sdk_has_for_sts_in_each_partition() {
        for area in ["eu", "cn", "us-gov", "eusc-de", "us-iso", "us-isob", "eu-isoe", "us-isof"] {
            let region = format!("{area}-east-1");
            let params = Params::builder().region(&region).build().unwrap();
            let endpoint = DefaultResolver::new().resolve_endpoint(&params).await.unwrap();
            let url = signed_url(&region);
            assert!(url.starts_with(&format!("{}/?", endpoint.url())), "{url}");
        }
    }

    #[test]
    fn a_token_is_signed_as_botocore_signs_it() {
        let url = signed_url("us-west-2");
        assert!(url.starts_with("https://sts.us-west-2.amazonaws.com/?Action=GetCallerIdentity&"), "{url}");
        assert!(url.contains("X-Amz-SignedHeaders=host%3Bx-k8s-aws-id"), "{url}");
        assert!(
            url.contains("X-Amz-Signature=6133957afe1424beadc849d0df7137b836e2a9ad8358f89e5570f4a75d85ff1f"),
            "{url}"
        );
    }
}
