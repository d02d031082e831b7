//! From the standard AWS environment to clients.

use std::path::PathBuf;
use std::time::Duration;

use aws_config::ecs::EcsCredentialsProvider;
use aws_config::environment::EnvironmentVariableCredentialsProvider;
use aws_config::identity::IdentityCache;
use aws_config::meta::credentials::CredentialsProviderChain;
use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::retry::RetryConfig;
use aws_config::stalled_stream_protection::StalledStreamProtectionConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_config::timeout::TimeoutConfig;
use aws_config::web_identity_token::WebIdentityTokenCredentialsProvider;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::credential_fn::provide_credentials_fn;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{self, ProvideCredentials, SharedCredentialsProvider, future};
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_runtime_api::client::http::SharedHttpClient;

use super::Aws;
use super::call::Service;
use super::credentials::{CredentialCache, NONE_FOUND};
use super::http::Http;
use super::same_account::SameAccount;
use super::web_identity::{Exchange, WebIdentity};
use super::whole::WholeReplies;
use crate::model::partition::Partition;
use crate::ports::{Error, ErrorKind, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);

/// The most concurrent calls to one service. Rate limits are shared by the account, and IAM's is the lowest.
const IAM_WIDTH: usize = 16;
const WIDTH: usize = 20;

/// What the file and the command line add to the standard AWS environment.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub region: String,
    /// Asked for by name, so it wins over keys in the environment. `AWS_PROFILE` works without it.
    pub profile: Option<String>,
    pub assume_role_arn: Option<String>,
}

impl Aws {
    /// Reads the environment and gets credentials, so that having none fails here, once.
    pub async fn connect(settings: &Settings) -> Result<Self> {
        Self::connect_as(settings, None).await
    }

    /// The same, with a CI job's `identity` in place of the environment's credentials.
    pub async fn connect_as(settings: &Settings, identity: Option<&WebIdentity>) -> Result<Self> {
        identity.map_or(Ok(()), |identity| identity.check_region(&settings.region))?;
        Self::connect_from(settings, identity, true).await
    }

    /// For work that can do without AWS: `None` if no credentials are set up. It never asks for an instance's role,
    /// since anywhere but on EC2 that is a wait for an address that does not answer.
    pub async fn connect_if_configured(settings: &Settings) -> Result<Option<Self>> {
        match Self::connect_from(settings, None, false).await {
            Err(error) if error.message == NONE_FOUND => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    async fn connect_from(settings: &Settings, identity: Option<&WebIdentity>, asks_instance: bool) -> Result<Self> {
        let ca_bundle = std::env::var_os("AWS_CA_BUNDLE").filter(|path| !path.is_empty()).map(PathBuf::from);
        let http = Http::new(ca_bundle.as_deref(), ProxyConfig::from_env())
            .map(SharedHttpClient::new)
            .map_err(|cause| Error::new(ErrorKind::Refused, "reading AWS_CA_BUNDLE", cause))?;
        let same_account = SameAccount::default();
        let source = Source {
            settings: settings.clone(),
            identity: identity.cloned(),
            asks_instance,
            http: http.clone(),
            same_account: same_account.clone(),
        };
        let credential_cache = CredentialCache::new(SharedCredentialsProvider::new(source));
        credential_cache.credentials().await?;
        let overrides_environment =
            settings.profile.is_some() || settings.assume_role_arn.is_some() || identity.is_some();
        let aws = Self::new(Box::pin(load(settings, &http)).await, http, &credential_cache);
        Ok(Self { same_account, overrides_environment, ..aws })
    }

    /// For a file that names nothing on AWS. It reads no credentials, and so every call fails before it is sent.
    pub fn unused() -> Self {
        let none =
            provide_credentials_fn(|| async { Err(CredentialsError::provider_error("the file names nothing on AWS")) });
        let config = SdkConfig::builder().behavior_version(BehaviorVersion::latest()).build();
        let http = aws_smithy_http_client::Builder::new().build_http();
        Self::new(config, http, &CredentialCache::new(SharedCredentialsProvider::new(none)))
    }

    fn new(config: SdkConfig, http: SharedHttpClient, credential_cache: &CredentialCache) -> Self {
        // Retries, deadlines and the caching of credentials are ours, so the SDK's are off.
        let config = config
            .into_builder()
            .credentials_provider(SharedCredentialsProvider::new(credential_cache.clone()))
            .http_client(WholeReplies(http))
            .identity_cache(IdentityCache::no_cache())
            .retry_config(RetryConfig::disabled())
            .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
            .timeout_config(timeouts())
            .build();
        Self {
            autoscaling: Service::new(aws_sdk_autoscaling::Client::new(&config), credential_cache, WIDTH),
            cloudformation: Service::new(aws_sdk_cloudformation::Client::new(&config), credential_cache, WIDTH),
            cloudwatch: Service::new(aws_sdk_cloudwatch::Client::new(&config), credential_cache, WIDTH),
            ec2: Service::new(aws_sdk_ec2::Client::new(&config), credential_cache, WIDTH),
            eks: Service::new(aws_sdk_eks::Client::new(&config), credential_cache, WIDTH),
            iam: Service::new(aws_sdk_iam::Client::new(&config), credential_cache, IAM_WIDTH),
            quotas: Service::new(aws_sdk_servicequotas::Client::new(&config), credential_cache, WIDTH),
            ssm: Service::new(aws_sdk_ssm::Client::new(&config), credential_cache, WIDTH),
            sts: Service::new(aws_sdk_sts::Client::new(&config), credential_cache, WIDTH),
            classic_balancers: Service::new(
                aws_sdk_elasticloadbalancing::Client::new(&config),
                credential_cache,
                WIDTH,
            ),
            balancers: Service::new(aws_sdk_elasticloadbalancingv2::Client::new(&config), credential_cache, WIDTH),
            credential_cache: credential_cache.clone(),
            same_account: SameAccount::default(),
            overrides_environment: false,
        }
    }
}

fn timeouts() -> TimeoutConfig {
    TimeoutConfig::builder().connect_timeout(CONNECT_TIMEOUT).build()
}

/// Reloads the AWS environment at each fetch. The SDK's providers read credential files only once, and would miss keys
/// that another tool renews.
#[derive(Debug)]
struct Source {
    settings: Settings,
    identity: Option<WebIdentity>,
    /// Whether the instance metadata is the last place to look.
    asks_instance: bool,
    http: SharedHttpClient,
    same_account: SameAccount,
}

impl Source {
    async fn credentials(&self) -> provider::Result {
        let mut config = Box::pin(load(&self.settings, &self.http)).await;
        if !self.asks_instance && self.settings.profile.is_none() {
            let chain = without_instance_role(&provider_config(&self.settings, &self.http));
            config = config.into_builder().credentials_provider(SharedCredentialsProvider::new(chain)).build();
        }
        if let Some(identity) = &self.identity {
            let partition = Partition::of(&self.settings.region);
            let exchange = SharedCredentialsProvider::new(Exchange::new(identity, partition, &config));
            config = config.into_builder().credentials_provider(exchange).build();
        }
        let mut source = config.credentials_provider().ok_or_else(CredentialsError::not_loaded_no_source)?;
        if let Some(role) = &self.settings.assume_role_arn {
            let assume = AssumeRoleProvider::builder(role).session_name("poolwright").configure(&config);
            source = SharedCredentialsProvider::new(assume.build().await);
        }
        match (source.provide_credentials().await, &self.settings.profile) {
            (Err(CredentialsError::CredentialsNotLoaded(_)), Some(name)) => {
                Err(CredentialsError::provider_error(format!("profile {name} does not exist, or holds no credentials")))
            }
            (outcome, _) => Box::pin(self.same_account.accept(&config, outcome?)).await,
        }
    }
}

impl ProvideCredentials for Source {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        future::ProvideCredentials::new(self.credentials())
    }
}

async fn load(settings: &Settings, http: &SharedHttpClient) -> SdkConfig {
    let mut loader = aws_config::defaults(BehaviorVersion::latest())
        .region(Region::new(settings.region.clone()))
        .http_client(http.clone())
        .timeout_config(timeouts());
    if let Some(name) = &settings.profile {
        // The SDK's own chain would prefer keys in the environment, which may be another account's.
        let context = provider_config(settings, http);
        let profile = ProfileFileCredentialsProvider::builder().configure(&context).profile_name(name).build();
        loader = loader.profile_name(name).credentials_provider(profile);
    }
    loader.load().await
}

fn provider_config(settings: &Settings, http: &SharedHttpClient) -> ProviderConfig {
    ProviderConfig::without_region()
        .with_region(Some(Region::new(settings.region.clone())))
        .with_http_client(http.clone())
        .with_behavior_version(Some(BehaviorVersion::latest()))
}

/// The SDK's own chain, but for its last link.
fn without_instance_role(context: &ProviderConfig) -> CredentialsProviderChain {
    CredentialsProviderChain::first_try("Environment", EnvironmentVariableCredentialsProvider::new())
        .or_else("Profile", ProfileFileCredentialsProvider::builder().configure(context).build())
        .or_else("WebIdentityToken", WebIdentityTokenCredentialsProvider::builder().configure(context).build())
        .or_else("EcsContainer", EcsCredentialsProvider::builder().configure(context).build())
}

/// Constructors that read neither the environment nor the user's files.
#[cfg(test)]
impl Aws {
    /// For a server on loopback, with dummy keys.
    pub fn at(endpoint: &str, region: &str) -> Self {
        let http = Http::new(None, ProxyConfig::disabled()).unwrap();
        Self::over(SharedHttpClient::new(http), endpoint, region)
    }

    pub(super) fn over(http: SharedHttpClient, endpoint: &str, region: &str) -> Self {
        let token = Some("dummy-token".to_owned());
        let keys = aws_credential_types::Credentials::new("dummy-key", "dummy-secret", token, None, "test");
        let config = SdkConfig::builder()
            .behavior_version(BehaviorVersion::latest())
            .region(Region::new(region.to_owned()))
            .endpoint_url(endpoint);
        Self::new(config.build(), http, &CredentialCache::new(SharedCredentialsProvider::new(keys)))
    }
}
