//! A Prometheus query as a check.

use serde_json::Value;

use super::http::Call;
use super::secrets::Secrets;
use super::{Asker, Obstacle};
use crate::model::check::placeholders::{self, Values};
use crate::model::check::{Answer, Endpoint, Limits};

const API: &str = "/api/v1/query";
const MOST_READ: usize = 8 << 20;
const MEND_IT: &str = "mend the query; Prometheus's own page shows what it gives";

pub async fn ask(
    asker: &Asker<'_>,
    endpoint: &Endpoint,
    query: &str,
    limits: Limits,
    values: Values<'_>,
) -> Result<Answer, Obstacle> {
    let query = placeholders::in_query(query, values).map_err(|what| Obstacle { what, hint: MEND_IT })?;
    let mut call = Call::to(asker, endpoint, values)?;
    let path = format!("{}{API}", call.url.path().trim_end_matches('/').trim_end_matches(API));
    call.url.set_path(&path);
    call.url.query_pairs_mut().append_pair("query", &query);
    let reply = match call.send(None, MOST_READ).await? {
        Ok(reply) if reply.is_cut => return Ok(Answer::Unknown("the answer is over 8 MiB; aggregate it".to_owned())),
        Ok(reply) => reply,
        Err(cause) => return Ok(Answer::Unknown(cause)),
    };
    let body: Value = serde_json::from_str(&reply.body).unwrap_or_default();
    let error = || format!("Prometheus says: {}", call.secrets.start_of(body["error"].as_str().unwrap_or_default()));
    let no_answer = || format!("this is no answer from Prometheus: {}", call.describe(&reply));
    match (reply.status.as_u16(), body["status"].as_str()) {
        (200, Some("success")) => judge(&body, limits, &call.secrets),
        (400, Some("error")) => Err(Obstacle { what: error(), hint: MEND_IT }),
        (401 | 403, _) => Err(Obstacle {
            what: call.describe(&reply),
            hint: "give it a credential that may query, with bearerTokenFromEnv or headersFromEnv",
        }),
        (_, Some("error")) => Ok(Answer::Unknown(error())),
        // A wrong path, or a login page. Waiting mends neither.
        (200..=399 | 404 | 405, _) => Err(Obstacle {
            what: no_answer(),
            hint: "give the URL to which /api/v1/query is added, and a credential if a login is in front of it",
        }),
        _ => Ok(Answer::Unknown(no_answer())),
    }
}

fn judge(body: &Value, limits: Limits, secrets: &Secrets) -> Result<Answer, Obstacle> {
    let result = &body["data"]["result"];
    let samples = match body["data"]["resultType"].as_str() {
        Some("scalar") => vec![(&Value::Null, result)],
        Some("vector") => result.as_array().into_iter().flatten().map(|it| (&it["metric"], &it["value"])).collect(),
        Some(kind @ ("matrix" | "string")) => {
            let what = format!("the query gives a {kind}, and not a scalar or an instant vector");
            return Err(Obstacle { what, hint: "reduce a range with a function such as max_over_time" });
        }
        _ => Vec::new(),
    };
    // Thanos and Mimir tell of missing data in `warnings`, where some versions of Prometheus put advice on style too.
    let mut warnings = body["warnings"].as_array().into_iter().flatten().map(|it| it.as_str().unwrap_or_default());
    let warning = warnings.find(|warning| !warning.starts_with("PromQL info:"));
    if let Some(warning) = warning.or((body["isPartial"] == true).then_some("isPartial is set")) {
        return Ok(Answer::Unknown(format!("the answer may be partial: {}", secrets.start_of(warning))));
    }
    let number = |sample: &Value| sample[1].as_str().and_then(|it| it.parse().ok()).unwrap_or(f64::NAN);
    let values = Vec::from_iter(samples.iter().map(|(labels, sample)| (*labels, number(sample))));
    let outside = Vec::from_iter(values.iter().filter(|(_, value)| !value.is_nan() && !limits.allow(*value)));
    let is = |(labels, value): &(&Value, f64)| format!("{} is {value}", secrets.start_of(&series(labels)));
    Ok(match (outside.as_slice(), values.iter().find(|(_, value)| !value.is_finite())) {
        ([only], _) => Answer::Failed(format!("{}, and has to be {limits}", is(only))),
        ([first, more @ ..], _) => {
            Answer::Failed(format!("{}, and has to be {limits}; {} more series failed", is(first), more.len()))
        }
        ([], Some(no_number)) => Answer::Unknown(is(no_number)),
        ([], None) if values.is_empty() => Answer::Unknown("the query has no data".to_owned()),
        ([], None) => Answer::Passed,
    })
}

/// As PromQL writes it.
fn series(labels: &Value) -> String {
    let pairs = labels.as_object().into_iter().flatten().filter(|(key, _)| *key != "__name__");
    let pairs = Vec::from_iter(pairs.map(|(key, value)| format!("{key}={value}"))).join(",");
    match (labels["__name__"].as_str(), pairs.as_str()) {
        (name, "") => name.unwrap_or("the value").to_owned(),
        (name, _) => format!("{}{{{pairs}}}", name.unwrap_or_default()),
    }
}
