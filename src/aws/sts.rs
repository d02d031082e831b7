//! Whom the credentials belong to.

use aws_sdk_sts::Client;

use super::call::{Service, required};
use crate::model::facts::Account;
use crate::ports::Result;

impl Service<Client> {
    pub async fn account(&self) -> Result<Account> {
        const ACTION: &str = "sts:GetCallerIdentity";
        let caller = self.call(ACTION, &|| self.client.get_caller_identity().send()).await?;
        let partition = caller.arn().and_then(|arn| arn.split(':').nth(1));
        Ok(Account {
            id: required(ACTION, "account", caller.account())?.to_owned(),
            partition: required(ACTION, "ARN", partition)?.to_owned(),
        })
    }
}
