//! SSM parameters, which is where AWS publishes image ids.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_ssm::Client;

use super::call::{Service, batches, required};
use crate::ports::Result;

const ACTION: &str = "ssm:GetParameters";
const NAMES_PER_CALL: usize = 10;

impl Service<Client> {
    pub async fn parameters(&self, names: &BTreeSet<String>) -> Result<BTreeMap<String, String>> {
        let mut values = BTreeMap::new();
        for batch in batches(names, NAMES_PER_CALL) {
            let request = self.client.get_parameters().set_names(Some(batch));
            let reply = self.call(ACTION, &|| request.clone().send()).await?;
            required(
                ACTION,
                "parameters",
                reply.parameters.as_ref().map(drop).or(reply.invalid_parameters.as_ref().map(drop)),
            )?;
            for parameter in reply.parameters() {
                // One that was asked for as `name:3` or by ARN comes back with those parts in fields of their own.
                let selector = parameter.selector().unwrap_or_default();
                let spellings = [parameter.name(), parameter.arn()].into_iter().flatten();
                let asked = spellings.map(|name| format!("{name}{selector}")).filter(|name| names.contains(name));
                values.extend(asked.filter_map(|name| Some((name, parameter.value.clone()?))));
            }
        }
        Ok(values)
    }
}
