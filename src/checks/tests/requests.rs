use super::servers::Server;
use super::*;

const HTML: &str = "content-type: text/html\r\n";

#[tokio::test]
async fn a_call_carries_the_node_and_the_headers() {
    let (server, bench) = (Server::start(), Bench::new().with("KEY", "abc\n"));
    let http = json!({
        "url": server.url(), "bearerTokenFromEnv": "SMOKE",
        "headers": {"X-Team": "a"}, "headersFromEnv": {"X-Key": "KEY"},
    });
    assert_eq!(bench.obstacle(json!({"http": http})).await, "");
    assert_eq!(bench.ask(json!({"http": http})).await, "Passed");
    let [request] = server.take_requests().try_into().unwrap();
    let token = format!("authorization: Bearer {SECRET}\r");
    for part in ["POST / ", &token, "x-team: a\r", "x-key: abc\r", "content-type: application/json"] {
        assert!(request.contains(part), "{request}");
    }
    let body = json!({
        "check": "smoke", "when": "BeforeDrain", "cluster": "prod", "region": "us-west-2", "pool": "web",
        "group": "prod-web", "node": NODE, "instance": "i-1", "zone": "us-west-2a",
    });
    assert_eq!(serde_json::from_str::<Value>(request.split_once("\r\n\r\n").unwrap().1).unwrap(), body);

    bench.ask(json!({"http": {"url": server.url() + "/nodes/{{node}}", "method": "GET"}})).await;
    let [request] = server.take_requests().try_into().unwrap();
    assert!(request.starts_with(&format!("GET /nodes/{NODE} ")) && request.ends_with("\r\n\r\n"), "{request}");
}

#[tokio::test]
async fn only_a_whole_2xx_reply_from_the_address_itself_passes() {
    let (server, elsewhere) = (Server::start(), Server::start());
    let bench = Bench::new().with("URL", &format!("http://me:pw@{}/hunter2-path?k=hunter2-key", server.address));
    let ask = || bench.ask(json!({"http": {"urlFromEnv": "URL", "headersFromEnv": {"X-Key": "SMOKE"}}}));
    let (moved, long) = (format!("location: {}/{SECRET}\r\n", elsewhere.url()), "x".repeat(1 << 20));
    for (status, headers, body, answer) in [
        (204, "", "", "Passed"),
        (200, HTML, "<p>fine</p>", "Passed"),
        (200, "", long.as_str(), "Passed"),
        (200, HTML, "<input TYPE='password'>", "Unknown: HTTP 200, but with a login page"),
        (302, moved.as_str(), "", "Unknown: HTTP 302, a redirect, which is not followed"),
        (307, moved.as_str(), "", "Unknown: HTTP 307, a redirect, which is not followed"),
        (401, "", "no Basic bWU6cHc= here", "Unknown: HTTP 401: no [redacted] here"),
        (404, "", "no /hunter2-path for hunter2-hunter2", "Failed: HTTP 404: no /$URL for $SMOKE"),
        (503, "", "broker 2\r\nlags", "Failed: HTTP 503: broker 2 lags"),
        (500, "", long.as_str(), "Failed: HTTP 500"),
    ] {
        server.answer(status, headers, body);
        assert_eq!(ask().await, answer);
    }
    assert_eq!(elsewhere.take_requests(), [""; 0]);
    for broken in ["", "nonsense", "HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\ncut"] {
        server.send(broken);
        assert_starts(&ask().await, "Unknown: no answer");
    }
}

#[tokio::test]
async fn a_server_that_is_silent_or_gone_is_no_pass() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let bench = Bench::new().with("URL", &format!("http://{}/{SECRET}", silent.local_addr().unwrap()));
    let keys = json!({"http": {"urlFromEnv": "URL"}, "timeout": "1s"});
    assert_eq!(bench.ask(keys.clone()).await, "Unknown: no answer within 1 s");
    drop(silent);
    assert_starts(&bench.ask(keys).await, "Unknown: no answer");
}

#[tokio::test]
async fn a_variable_that_is_unset_or_unusable_is_named_and_not_shown() {
    let server = Server::start();
    let bench = Bench::new().with("EMPTY", " ").with("LINES", "hunter2\nhunter2");
    for (http, fault) in [
        (json!({"urlFromEnv": "UNSET"}), "UNSET is unset"),
        (json!({"urlFromEnv": "SMOKE"}), "$SMOKE is not an http or https URL"),
        (json!({"url": server.url(), "bearerTokenFromEnv": "EMPTY"}), "EMPTY is unset or empty"),
        (json!({"url": server.url(), "headersFromEnv": {"X-Key": "LINES"}}), "X-Key has a line break"),
    ] {
        let said = bench.obstacle(json!({"http": http})).await;
        assert!(said.contains(fault), "{said}");
        assert_starts(&bench.ask(json!({"http": http})).await, "Unknown");
    }
    assert_eq!(server.take_requests(), [""; 0]);
}
