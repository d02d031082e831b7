//! Runs under throttling, in virtual time.

use std::future::pending;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use aws_smithy_http_client::Connector;
use aws_smithy_runtime_api::client::http::{HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn};
use aws_smithy_runtime_api::client::orchestrator::HttpRequest;
use aws_smithy_types::byte_stream::ByteStream;
use futures::future::try_join_all;
use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::moto::{self, Moto};
use super::script::{refusal, result};
use crate::aws::Aws;
use crate::config;
use crate::model::outcome::Outcome;
use crate::plan::Options;
use crate::ports::{Clock, CloudRead, Silent};
use crate::run::observed_state::ObservedState;
use crate::run::{Ports, phases};

const LATENCY: Duration = Duration::from_millis(50);

fn through(connector: impl HttpConnector + 'static, endpoint: &str) -> Aws {
    let connector = SharedHttpConnector::new(connector);
    Aws::over(http_client_fn(move |_, _| connector.clone()), endpoint, moto::REGION)
}

/// An account's budget for a service, which is how AWS throttles.
#[derive(Debug)]
struct Bucket {
    per_second: f64,
    tokens: f64,
    filled: Instant,
    calls: usize,
}

impl Bucket {
    const SIZE: f64 = 40.0;

    fn take(&mut self) -> bool {
        self.tokens = (self.tokens + self.filled.elapsed().as_secs_f64() * self.per_second).min(Self::SIZE);
        self.filled = Instant::now();
        let enough = self.tokens >= 1.0;
        self.tokens -= f64::from(u8::from(enough));
        enough
    }
}

#[derive(Debug)]
struct Limited(Arc<Mutex<Bucket>>);

impl HttpConnector for Limited {
    fn call(&self, _: HttpRequest) -> HttpConnectorFuture {
        let mut bucket = self.0.lock().unwrap();
        bucket.calls += 1;
        let reply = if bucket.take() {
            result("DescribeLifecycleHooks", "")
        } else {
            refusal(400, "Throttling", "Rate exceeded")
        };
        HttpConnectorFuture::new(async {
            sleep(LATENCY).await;
            reply.send().await
        })
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_run_leaves_tokens_in_the_bucket_for_cluster_autoscaler() {
    const CALLS: usize = 1000;
    for per_second in [10.0, 20.0] {
        let started = Instant::now();
        let bucket = Arc::new(Mutex::new(Bucket { per_second, tokens: Bucket::SIZE, filled: started, calls: 0 }));
        let (aws, web) = (through(Limited(bucket.clone()), "http://127.0.0.1"), "web".into());
        let mut theirs = Vec::new();
        let autoscaler = async {
            loop {
                sleep(Duration::from_millis(997)).await;
                theirs.push(bucket.lock().unwrap().take());
            }
        };
        let pool = || async {
            for _ in 0..CALLS / 40 {
                aws.auto_scaling().hooks(&web).await?;
            }
            crate::ports::Result::Ok(())
        };
        tokio::select! {
            done = try_join_all((0..40).map(|_| pool())) => drop(done.unwrap()),
            () = autoscaler => {}
        }
        let (wasted, seconds) = (bucket.lock().unwrap().calls - CALLS, started.elapsed().as_secs_f64());
        let refused = theirs.iter().filter(|served| !**served).count();
        let figures =
            format!("{per_second}/s: {seconds:.0}s, {wasted} of ours and {refused}/{} of theirs refused", theirs.len());
        println!("{figures}");
        assert!(wasted * 10 < CALLS && refused * 10 < theirs.len(), "{figures}");
        assert!(seconds < 1.5 * CALLS as f64 / per_second, "{figures}");
    }
}

/// A real server that takes [`LATENCY`] of virtual time to answer, however long it really takes.
#[derive(Debug)]
struct Distant(Connector);

impl HttpConnector for Distant {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let reply = self.0.call(request);
        HttpConnectorFuture::new(async {
            // A paused clock does not move while a blocking task runs.
            let (hold, held) = mpsc::channel::<()>();
            tokio::task::spawn_blocking(move || held.recv());
            let mut reply = reply.await?;
            let body = ByteStream::new(reply.take_body()).collect().await.unwrap();
            *reply.body_mut() = body.into_bytes().into();
            drop(hold);
            sleep(LATENCY).await;
            Ok(reply)
        })
    }
}

pub fn in_virtual_time(moto: &Moto) -> Aws {
    through(Distant(Connector::builder().build_http()), &moto.endpoint)
}

#[tokio::test(start_paused = true)]
async fn a_hundred_pools_converge_with_a_third_of_all_calls_throttled() {
    let pools = (0..100).map(|number| {
        serde_json::json!({
            "name": format!("pool-{number}"), "instanceType": "m6i.large",
            "autoScalingGroup": {"minSize": 0, "maxSize": 1},
        })
    });
    let text = serde_json::json!({
        "clusterName": moto::CLUSTER, "region": moto::REGION, "subnets": [{"name": "a", "id": moto::SUBNETS[0]}],
        "worker": {"nodePools": Vec::from_iter(pools)},
    });
    let config = config::load("cluster.yaml", format!("{text:#}").as_bytes()).config.unwrap();
    let moto = Moto::for_config(&format!("{text:#}"));
    let aws = in_virtual_time(&moto);
    let (options, started) = (Options::default(), Instant::now());
    let plan = async || {
        ObservedState::take(&aws, &config, &options, Timestamp::now()).await.unwrap().plan(None, &options).unwrap()
    };
    moto.throttle(1.0 / 3.0);

    let clock = Clock::starting_at(Timestamp::now());
    let ports = Ports { cloud: &aws, cluster: None, checks: &crate::ports::Unasked, clock, progress: &Silent };
    assert_eq!(phases::apply(ports, &plan().await, pending()).await.outcome, Outcome::Applied);
    let (calls, took) = (moto.take_calls(), started.elapsed());
    let is_throttling = |code: &String| ["Throttling", "RequestLimit", "TooMany"].iter().any(|it| code.starts_with(it));
    let throttled = calls.iter().filter(|call| call.error.iter().any(is_throttling)).count();
    println!("{throttled} of {} calls throttled, in {took:?}", calls.len());
    assert!((30..37).contains(&(100 * throttled / calls.len())), "{throttled} of {}", calls.len());
    for action in ["CreateRole", "CreateAccessEntry", "CreateLaunchTemplate", "CreateAutoScalingGroup"] {
        assert_eq!(calls.iter().filter(|call| call.action == action && call.error.is_none()).count(), 100, "{action}");
    }
    assert_eq!(plan().await.plan.changes.len(), 0);
}
