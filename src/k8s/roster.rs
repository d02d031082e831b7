//! Which nodes there are and which are Ready and schedulable, as `kubectl get nodes` prints it: a line for each, and no object.

use http::HeaderValue;
use http::header::ACCEPT;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use kube::Client;
use kube::api::ListParams;
use kube::core::Request;
use serde::Deserialize;
use serde_json::Value;

use super::session::Session;
use crate::ports::Result;

/// A server that makes no tables answers with the second, which has no rows.
const TABLE: &str = "application/json;as=Table;v=v1;g=meta.k8s.io,application/json";
const ROWS_A_PAGE: u32 = 1000;

pub struct Entry {
    pub name: String,
    /// Ready, and not cordoned.
    pub open: bool,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Table {
    metadata: ListMeta,
    column_definitions: Option<Vec<Column>>,
    rows: Option<Vec<Row>>,
}

#[derive(Deserialize)]
struct Column {
    name: String,
}

#[derive(Deserialize)]
struct Row {
    cells: Vec<Value>,
}

/// Empty too if the server's table lacks the columns, which are no part of the API's promise.
pub async fn read(session: &Session) -> Result<Vec<Entry>> {
    Ok(session.pages("nodes", ListParams::default().limit(ROWS_A_PAGE), page, |entry| entry).await?.0)
}

async fn page(client: Client, params: ListParams) -> kube::Result<(Vec<Entry>, ListMeta)> {
    let mut request = Request::new("/api/v1/nodes").list(&params).map_err(kube::Error::BuildRequest)?;
    let uri = format!("{}&includeObject=None", request.uri());
    *request.uri_mut() = uri.parse().map_err(|cause| kube::Error::HttpError(http::Error::from(cause)))?;
    request.headers_mut().insert(ACCEPT, HeaderValue::from_static(TABLE));
    let table: Table = client.request(request).await?;
    let column = |name: &str| table.column_definitions.iter().flatten().position(|it| it.name == name);
    let Some((name, status)) = column("Name").zip(column("Status")) else { return Ok(Default::default()) };
    let entry = |row: &Row| {
        let cell = |index: usize| row.cells.get(index).and_then(Value::as_str).unwrap_or_default();
        Entry { name: cell(name).to_owned(), open: cell(status) == "Ready" }
    };
    let entries = table.rows.iter().flatten().map(entry).collect();
    Ok((entries, table.metadata))
}
