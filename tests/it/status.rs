//! `status --watch`, and the checks of a saved plan, which both need a rollout to look at.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::cluster::{Cluster, count};
use crate::support::configs::{GROUP, file, patched, pool};
use crate::support::kubernetes::ControlPlane;
use crate::support::site::{APPLY, Site, web};
use crate::support::workspace::Running;

const WATCH: [&str; 4] = ["status", "--watch", "--interval", "1s"];

/// Runs its arguments on a terminal of 6 rows and 60 columns. What they write there goes to standard error.
const TERMINAL: &str = "
import fcntl, os, pty, struct, subprocess, sys, termios
ours, theirs = pty.openpty()
fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack('4H', 6, 60, 0, 0))
child = subprocess.Popen(sys.argv[1:], stdout=theirs, stderr=sys.stdout)
os.close(theirs)
try:
    while text := os.read(ours, 4096):
        os.write(2, text)
except OSError:
    pass
sys.exit(child.wait())
";

fn on_terminal(command: &Command) -> Running {
    let mut outer = Command::new("python3");
    outer.args(["-c", TERMINAL]).arg(command.get_program()).args(command.get_args()).env_clear();
    outer.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    outer.env("PATH", std::env::var_os("PATH").unwrap()).current_dir(command.get_current_dir().unwrap());
    Running::start(&mut outer)
}

#[test]
fn a_watch_writes_nothing_survives_a_failed_read_and_has_its_ends() {
    let cluster = Cluster::applied(&file([pool("web", 2, 4)]));
    cluster.run(&WATCH).exits(0).prints("web: settled, 2 nodes").says("No node is left");
    cluster.run(&["status", "--watch", "-o", "markdown"]).exits(1).says("does not print Markdown");
    cluster.run(&["status", "--watch", "--interval", "1ms"]).exits(1).says("from 1s");

    cluster.configure(&file([patched(pool("web", 2, 4), json!({"instanceType": "m7i.large"}))]));
    cluster.aws.take_calls();
    let mut child = cluster.command(&[&WATCH[..], &["-o", "json"]].concat()).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let mut next = || serde_json::from_str::<Value>(&lines.next().unwrap().unwrap()).unwrap();
    assert_eq!(next()["pools"][0]["phase"], "notStarted");
    cluster.assert_no_writes();
    cluster.aws.fail("DescribeAutoScalingGroups", 1, "ValidationError", "not now");
    assert!(next()["error"].as_str().unwrap().contains("not now"));
    assert_eq!(next()["error"], Value::Null);
    let calls = cluster.aws.take_calls();
    assert_eq!(count(&calls, "DescribeAutoScalingGroups"), calls.len(), "{calls:?}");
    cluster.tag_group(GROUP, "poolwright/paused", "true");
    assert_eq!(next()["pools"][0]["phase"], "paused");
    drop(lines);
    assert_eq!(child.wait().unwrap().code(), Some(0));

    let timed = cluster.run(&[&WATCH[..], &["--timeout", "2s"]].concat()).exits(3).says("--timeout");
    assert!(timed.stdout.matches("web: paused").count() <= 1 && !timed.stdout.contains('\x1b'), "{timed}");
    let mut child = cluster.command(&WATCH).stdout(Stdio::piped()).spawn().unwrap();
    let mut reader = BufReader::new(child.stdout.take().unwrap());
    reader.read_line(&mut String::new()).unwrap();
    assert!(
        Command::new("sh").args(["-c", r#"kill -s INT "$0""#, &child.id().to_string()]).status().unwrap().success()
    );
    assert_eq!(child.wait().unwrap().code(), Some(3));
}

#[test]
#[cfg_attr(feature = "without-kubernetes", ignore = "needs tests/kubernetes")]
fn a_terminal_follows_a_rollout_that_runs_only_the_script_of_its_saved_plan() {
    let site = Site::start(ControlPlane::start(), &file([web(1, 0, json!({}))]), json!({}), 2);
    let check = json!({"name": "ok", "when": ["BeforeDrain"], "command": ["sh", "ok.sh"]});
    site.cluster.configure(&file([web(1, 1, json!({"checks": [check]}))]));
    let apply = [&APPLY[..], &["--plan", "plan.json"]].concat();
    site.cluster.workspace.write("ok.sh", "true");
    site.run(&["plan", "--save", "plan.json"]).exits(0);
    site.cluster.workspace.write("ok.sh", "touch ran");
    site.run(&apply).exits(1).says("its check ok runs a script that has changed");
    site.cluster.workspace.write("ok.sh", "true");

    site.allow_disruptions(0);
    let watch = on_terminal(&site.command(&WATCH)).until_it_says("web: not started, 0 of 1 done");
    site.assert_no_writes();
    let applying = site.spawn(&apply);
    let watch = watch.until_it_says("web: canary").until_it_says("draining, waits for");
    assert!(!watch.said().rsplit("\x1b[J").nth(1).unwrap().contains("no run is at work"), "{}", watch.said());
    site.allow_disruptions(2);
    applying.finish().exits(0);
    let drawn = watch.finish().exits(0).prints("No node is left").says("web: settled, 1 node").stderr;
    let frames = Vec::from_iter(drawn.split_terminator("\x1b[J"));
    for pair in frames.windows(2) {
        let height = pair[0].matches('\n').count();
        assert!(height < 6 && pair[1].starts_with(&format!("\r\x1b[{height}A")), "{pair:?}");
    }
    assert!(drawn.lines().all(|line| console::measure_text_width(line.replace('\r', "").as_str()) < 60), "{drawn}");
}
