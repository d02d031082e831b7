//! CloudFormation's exports.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_cloudformation::Client;

use super::call::{Cursor, Service};
use crate::ports::Result;

impl Service<Client> {
    /// The list has no filter, so it is read until every name has turned up.
    pub async fn exports(&self, names: &BTreeSet<String>) -> Result<BTreeMap<String, String>> {
        const ACTION: &str = "cloudformation:ListExports";
        let mut values = BTreeMap::new();
        let mut cursor = Cursor::default();
        while values.len() < names.len() {
            let page = self.call(ACTION, &|| self.client.list_exports().set_next_token(cursor.token()).send()).await?;
            let exports = page.exports.into_iter().flatten().filter_map(|export| export.name.zip(export.value));
            values.extend(exports.filter(|(name, _)| names.contains(name)));
            if !cursor.advance(ACTION, page.next_token)? {
                break;
            }
        }
        Ok(values)
    }
}
