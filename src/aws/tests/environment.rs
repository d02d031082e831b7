//! [`Aws::connect`] reads the environment, so it runs in a child process whose environment is the test's alone.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::Command;

use super::moto::{ACCOUNT, Moto, REGION};
use crate::aws::{Aws, Settings};
use crate::ports::CloudRead;

const CHILD: &str = "POOLWRIGHT_TEST_CONNECT";
const THIS_TEST: &str = "aws::tests::environment::the_standard_environment_decides_whom_and_how_we_call";

/// Connects, makes two calls and prints the outcome.
async fn child() {
    let setting = |name| std::env::var(name).ok();
    let settings = Settings { region: REGION.into(), profile: setting("PROFILE"), assume_role_arn: setting("ROLE") };
    let outcome = async {
        let aws = Aws::connect(&settings).await?;
        aws.iam().role("web").await?;
        aws.lookups().account().await
    };
    println!("{:?}", outcome.await);
}

fn connect(variables: &[(&str, &str)]) -> String {
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", THIS_TEST, "--nocapture"])
        .env_clear()
        .envs([(CHILD, "1"), ("AWS_EC2_METADATA_DISABLED", "true")])
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[tokio::test]
async fn the_standard_environment_decides_whom_and_how_we_call() {
    if std::env::var_os(CHILD).is_some() {
        return child().await;
    }
    let (moto, folder) = (Moto::start(), tempfile::tempdir().unwrap());
    let home = folder.path().to_str().unwrap();
    let keys = r#"{"Version": 1, "AccessKeyId": "from-process", "SecretAccessKey": "dummy"}"#;
    let config = format!("[profile tool]\ncredential_process = echo run >> {home}/runs && echo '{keys}'\n");
    std::fs::create_dir(format!("{home}/.aws")).unwrap();
    std::fs::write(format!("{home}/.aws/config"), config).unwrap();
    let keyless = [("HOME", home), ("AWS_ENDPOINT_URL", &moto.endpoint)];
    let with = |more: &[(&str, &str)]| connect(&[&keyless[..], &moto.env(), more].concat());
    let signers = || Vec::from_iter(moto.take_calls().into_iter().map(|call| call.access_key));

    assert!(connect(&keyless).contains("kind: Credentials"));
    assert!(with(&[("PROFILE", "mistyped")]).contains("kind: Credentials"));
    assert!(with(&[]).contains(ACCOUNT));
    assert_eq!(signers(), ["testing"; 2]);

    with(&[("PROFILE", "tool")]);
    connect(&[&keyless[..], &[("AWS_PROFILE", "tool")]].concat());
    assert_eq!(signers(), ["from-process"; 4]);
    assert_eq!(std::fs::read_to_string(format!("{home}/runs")).unwrap(), "run\nrun\n");

    with(&[("ROLE", &format!("arn:aws:iam::{ACCOUNT}:role/deploy"))]);
    let assumed = signers();
    assert!(matches!(&assumed[..], [own, first, second] if own == "testing" && first != own && first == second));

    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy_url = format!("http://{}", proxy.local_addr().unwrap());
    assert!(with(&[("HTTP_PROXY", &proxy_url), ("NO_PROXY", "127.0.0.1")]).contains(ACCOUNT));
    let asked = std::thread::spawn(move || BufReader::new(proxy.accept().unwrap().0).lines().next().unwrap().unwrap());
    let outcome = with(&[("HTTPS_PROXY", &proxy_url), ("AWS_ENDPOINT_URL", &moto.endpoint.replace("http", "https"))]);
    assert!(outcome.contains("could not connect") && asked.is_finished(), "{outcome}");
    assert!(asked.join().unwrap().starts_with("CONNECT 127.0.0.1:"));
}
