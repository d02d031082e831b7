//! A client for the AWS fixture in `tests/moto`, whose docstring describes the protocol.
//!
//! It blocks and stands alone, so that unit tests can include it with `#[path]`.

// Each test binary that includes this file uses a different part of it.
#![allow(dead_code)]

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

pub const ACCOUNT: &str = "123456789012";
pub const REGION: &str = "us-west-2";
pub const CLUSTER: &str = "prod";
/// In every account, in the zones a, b and c.
pub const SUBNETS: [&str; 3] = ["subnet-0000000a", "subnet-0000000b", "subnet-0000000c"];
/// In every account, as the EKS cluster's own.
pub const SECURITY_GROUP: &str = "sg-0c105732";
/// In every account.
pub const IMAGE: &str = "ami-0123456789abcdef0";

/// One isolated AWS account, which ends when this is dropped.
pub struct Moto {
    control: Mutex<BufReader<TcpStream>>,
    /// The value for `AWS_ENDPOINT_URL`.
    pub endpoint: String,
    pub region: String,
}

/// A call that reached the endpoint.
#[derive(Clone, Debug, Deserialize)]
pub struct Call {
    pub service: String,
    pub action: String,
    pub params: Value,
    pub write: bool,
    pub access_key: String,
    /// The code that it was refused with.
    pub error: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Refusal {
    pub code: String,
    pub message: String,
}

impl Moto {
    /// An account with the constants above.
    pub fn start() -> Self {
        Self::with(json!({}))
    }

    /// An account that also has everything that a `cluster.yaml` names.
    pub fn for_config(yaml: &str) -> Self {
        Self::with(json!({ "config": yaml }))
    }

    /// `seed` has the fields of `Seed` in `tests/moto/fixture/seed.py`.
    pub fn with(seed: Value) -> Self {
        let stream = TcpStream::connect(control_address()).expect("the fixture listens");
        stream.set_nodelay(true).expect("a TCP option");
        stream.set_read_timeout(Some(Duration::from_secs(300))).expect("a TCP option");
        let control = Mutex::new(BufReader::new(stream));
        let mut moto = Self { control, endpoint: String::new(), region: String::new() };
        let seeded = moto.command("seed", seed);
        moto.endpoint = seeded["endpoint"].as_str().expect("an endpoint").to_owned();
        moto.region = seeded["region"].as_str().expect("a region").to_owned();
        moto
    }

    /// Adds to the account.
    pub fn seed(&self, seed: Value) {
        self.command("seed", seed);
    }

    /// All that a process needs in its environment to reach this account and nothing else.
    pub fn env(&self) -> [(&'static str, &str); 4] {
        [
            ("AWS_ENDPOINT_URL", &self.endpoint),
            ("AWS_ACCESS_KEY_ID", "testing"),
            ("AWS_SECRET_ACCESS_KEY", "dummy-secret-key"),
            ("AWS_EC2_METADATA_DISABLED", "true"),
        ]
    }

    /// An edit by hand, or a look at the state: `call("iam", "GetRole", json!({"RoleName": "x"}))`.
    /// It is not logged and meets no fault.
    #[track_caller]
    pub fn call(&self, service: &str, operation: &str, params: Value) -> Value {
        match self.try_call(service, operation, params) {
            Ok(result) => result,
            Err(refusal) => panic!("{service} {operation}: {}: {}", refusal.code, refusal.message),
        }
    }

    pub fn try_call(&self, service: &str, operation: &str, params: Value) -> Result<Value, Refusal> {
        self.exchange("call", json!({ "service": service, "operation": operation, "params": params }))
    }

    /// The endpoint's calls since this was last asked.
    pub fn take_calls(&self) -> Vec<Call> {
        serde_json::from_value(self.command("calls", json!({}))).expect("a list of calls")
    }

    /// The writes among [`Self::take_calls`], refused ones included.
    pub fn take_writes(&self) -> Vec<Call> {
        self.take_calls().into_iter().filter(|call| call.write).collect()
    }

    /// Any fault that the fixture knows; the methods below are the common ones.
    pub fn fault(&self, fault: Value) {
        self.command("fault", fault);
    }

    /// Answers the next `times` calls of `action` with this error and HTTP 400.
    pub fn fail(&self, action: &str, times: u32, code: &str, message: &str) {
        self.fault(json!({ "kind": "fail", "action": action, "times": times, "code": code, "message": message }));
    }

    pub fn deny(&self, action: &str) {
        self.fault(json!({ "kind": "deny", "action": action }));
    }

    /// From now on, calls signed with this key may do only what this IAM policy allows.
    pub fn permit(&self, access_key: &str, policy: &str) {
        self.command("permit", json!({ "access_key": access_key, "policy": policy }));
    }

    pub fn throttle(&self, share: f64) {
        self.fault(json!({ "kind": "throttle", "share": share }));
    }

    /// Carries out write number `write` from now, counting from 1, and loses its reply.
    pub fn drop_reply_to_write(&self, write: usize) {
        self.fault(json!({ "kind": "drop", "write": write }));
    }

    /// Carries out write number `write` from now, counting from 1, and then serves nothing until healed.
    pub fn hang_after_write(&self, write: usize) {
        self.fault(json!({ "kind": "hang", "write": write }));
    }

    /// Keeps deleted groups and warm pools visible for this many reads.
    pub fn linger(&self, reads: u32) {
        self.fault(json!({ "kind": "linger", "reads": reads }));
    }

    /// Launches fail while the account runs this many instances, as under a full capacity reservation.
    pub fn cap_instances(&self, instances: usize) {
        self.fault(json!({ "kind": "cap", "instances": instances }));
    }

    /// The next launches go to these zones, one each.
    pub fn launch_next_in(&self, zones: &[&str]) {
        self.fault(json!({ "kind": "place", "zones": zones }));
    }

    /// Gives each instance in service a Node, from now on. `kubelets` is what `ControlPlane::kubelets` returned.
    pub fn report_instances_to(&self, kubelets: &str) {
        self.command("observe", json!({ "address": kubelets }));
    }

    pub fn is_hung(&self) -> bool {
        self.command("hung", json!({})) == true
    }

    /// Removes every fault.
    pub fn heal(&self) {
        self.command("heal", json!({}));
    }

    fn command(&self, name: &str, arguments: Value) -> Value {
        self.exchange(name, arguments).unwrap_or_else(|refusal| panic!("fixture command {name}: {}", refusal.message))
    }

    fn exchange(&self, name: &str, mut request: Value) -> Result<Value, Refusal> {
        request["command"] = name.into();
        let mut control = self.control.lock().expect("no earlier command panicked");
        control.get_mut().write_all(format!("{request}\n").as_bytes()).expect("the fixture takes a command");
        let mut line = String::new();
        control.read_line(&mut line).expect("the fixture answers");
        let mut reply: Value = serde_json::from_str(&line).expect("the fixture answers in JSON");
        match reply.get("error") {
            Some(error) => Err(Refusal::deserialize(error).expect("a code and a message")),
            None => Ok(reply["ok"].take()),
        }
    }
}

/// The fixture that `tests/run` started, or else one of this process's own.
fn control_address() -> String {
    // The server exits when its standard input closes, which this handle puts off until the process ends.
    static SERVER: OnceLock<(Child, String)> = OnceLock::new();
    std::env::var("POOLWRIGHT_TEST_MOTO").unwrap_or_else(|_| SERVER.get_or_init(start_server).1.clone())
}

fn start_server() -> (Child, String) {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/moto/serve");
    let mut server = Command::new(script).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect(script);
    let mut address = String::new();
    BufReader::new(server.stdout.take().expect("piped")).read_line(&mut address).expect("an address");
    assert!(!address.is_empty(), "{script} did not start; its error is above");
    (server, address.trim().to_owned())
}
