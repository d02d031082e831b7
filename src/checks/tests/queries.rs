use super::servers::{Prometheus, Server};
use super::*;

#[tokio::test]
#[cfg_attr(feature = "without-prometheus", ignore = "needs tests/prometheus")]
async fn a_real_prometheus_passes_only_with_values_that_are_all_within_the_limits() {
    let (prometheus, mut bench) = (Prometheus::start(), Bench::new());
    let alike = NODE.replace('.', "x");
    prometheus.expose(&format!(
        "errors{{node=\"{NODE}\"}} 0.001\nerrors{{node=\"{alike}\"}} 0.5\nmixed{{a=\"1\"}} 0.001\nmixed{{a=\"2\"}} NaN"
    ));
    let keys = |query: &str| json!({"prometheus": {"url": prometheus.url, "query": query, "above": 0, "below": 0.01}});
    for (query, answer, is_obstacle) in [
        ("min(errors)", "Passed", false),
        ("scalar(min(errors)) + 0.001 # a & b", "Passed", false),
        ("errors{node='{{node}}'}", "Passed", false),
        ("errors{node=~\"{{node}}\"}", "Passed", false),
        ("errors{node=~`{{node}}`}", "Passed", false),
        ("max(errors)", "Failed: the value is 0.5, and has to be above 0 and below 0.01", false),
        ("sum by (node) (errors)", "Failed: {node=\"ip-10-0-0-1xec2xinternal\"} is 0.5", false),
        ("errors", "Failed: errors{", false),
        ("0.01", "Failed", false),
        ("0", "Failed", false),
        ("1 / 0", "Failed: the value is inf", false),
        ("0 / 0", "Unknown: the value is NaN", false),
        ("mixed", "Unknown: mixed{a=\"2\"", false),
        ("nothing", "Unknown: the query has no data", false),
        ("scalar(nothing)", "Unknown", false),
        ("errors + on (job) errors", "Unknown: Prometheus says: found duplicate", false),
        ("errors[1m]", "Unknown: the query gives a matrix", true),
        ("max(errors", "Unknown: Prometheus says: ", true),
    ] {
        assert_starts(&bench.ask(keys(query)).await, answer);
        assert_eq!(!bench.obstacle(keys(query)).await.is_empty(), is_obstacle, "{query}");
    }
    let at = |url: String| json!({"prometheus": {"url": url, "query": "1", "above": 0}});
    for end in ["/", "/api/v1/query", "?timeout=5s"] {
        assert_eq!(bench.ask(at(format!("{}{end}", prometheus.url))).await, "Passed");
    }
    assert_starts(&bench.ask(at(format!("{}/typo", prometheus.url))).await, "Unknown: this is no answer");
    assert!(bench.obstacle(at(format!("{}/typo", prometheus.url))).await.contains("HTTP 404"));

    bench.node = "x\"} or vector(0.001) #\\".to_owned();
    for query in ["errors{node=\"{{node}}\"}", "errors{node=~\"{{node}}\"}"] {
        assert_eq!(bench.ask(keys(query)).await, "Unknown: the query has no data");
    }
}

#[tokio::test]
async fn what_a_proxy_or_a_partial_store_answers_is_no_pass() {
    let (server, bench) = (Server::start(), Bench::new());
    let keys = json!({"prometheus": {"url": server.url(), "bearerTokenFromEnv": "SMOKE", "query": "up", "above": 0}});
    let with = |more: &str| {
        format!(r#"{{"status":"success","data":{{"resultType":"vector","result":[{{"value":[1,"1"]}}]}}{more}}}"#)
    };
    for (status, body, answer) in [
        (200, with(""), "Passed"),
        (200, with(r#","warnings":["PromQL info: metric might not be a counter"]"#), "Passed"),
        (200, with(r#","warnings":["store b is down"]"#), "Unknown: the answer may be partial: store b is down"),
        (200, with(r#","isPartial":true"#), "Unknown: the answer may be partial"),
        (200, with("").replace(r#""1""#, r#""+Inf""#), "Unknown: the value is inf"),
        (200, with("").replace("value", "histogram"), "Unknown"),
        (200, with("").replace("]}}", ""), "Unknown: this is no answer"),
        (200, r#"{"status":"success"}"#.to_owned(), "Unknown: the query has no data"),
        (200, String::new(), "Unknown: this is no answer"),
        (200, " ".repeat(9 << 20), "Unknown: the answer is over 8 MiB"),
        (500, with(""), "Unknown"),
        (401, format!("bad token {SECRET}"), "Unknown: HTTP 401: bad token $SMOKE"),
    ] {
        server.answer(status, "", &body);
        assert_starts(&bench.ask(keys.clone()).await, answer);
    }
    for (status, is_obstacle) in [(200, true), (302, true), (401, true), (404, true), (429, false), (503, false)] {
        server.answer(status, "", "");
        assert_eq!(bench.obstacle(keys.clone()).await.contains(&format!("HTTP {status}")), is_obstacle, "{status}");
    }
    assert!(server.take_requests().iter().all(|it| it.contains(&format!("Bearer {SECRET}"))));
}
