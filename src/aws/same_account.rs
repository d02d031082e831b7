//! Keeps a run in the account that it began in.
//!
//! A renewal reads the user's files again, and by then a login may have put another account's keys there.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use aws_config::SdkConfig;
use aws_credential_types::Credentials;
use aws_credential_types::provider::error::CredentialsError;

#[derive(Clone, Debug, Default)]
pub struct SameAccount {
    account: Arc<OnceLock<String>>,
    accepted_key: Arc<Mutex<String>>,
}

impl SameAccount {
    /// From now on, new keys have to be for `account`.
    pub fn hold_to(&self, account: &str) {
        self.account.get_or_init(|| account.to_owned());
    }

    pub async fn accept(&self, config: &SdkConfig, keys: Credentials) -> Result<Credentials, CredentialsError> {
        let accepted = || self.accepted_key.lock().unwrap_or_else(PoisonError::into_inner);
        let is_new = *accepted() != keys.access_key_id();
        if let Some(ours) = self.account.get().filter(|_| is_new) {
            let config = aws_sdk_sts::config::Builder::from(config).credentials_provider(keys.clone()).build();
            let caller = aws_sdk_sts::Client::from_conf(config).get_caller_identity().send().await;
            let theirs = caller.map_err(CredentialsError::provider_error)?.account.unwrap_or_default();
            if theirs != *ours {
                let why = format!("the renewed keys are for account {theirs}, and this run began in {ours}");
                return Err(CredentialsError::provider_error(why));
            }
        }
        keys.access_key_id().clone_into(&mut accepted());
        Ok(keys)
    }
}
