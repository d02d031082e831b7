//! The run's credentials, for a check's command.

use async_trait::async_trait;

use super::Aws;
use crate::ports::{AwsIdentity, AwsKeys, Result};

#[async_trait]
impl AwsIdentity for Aws {
    async fn keys(&self) -> Result<Option<AwsKeys>> {
        if !self.overrides_environment {
            return Ok(None);
        }
        let credentials = self.credential_cache.credentials().await?;
        Ok(Some(AwsKeys {
            id: credentials.access_key_id().to_owned(),
            secret: credentials.secret_access_key().to_owned(),
            token: credentials.session_token().map(str::to_owned),
        }))
    }
}
