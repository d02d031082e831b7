"""Takes a release through one history, against moto and a real control plane, and records what it stores.

`tests/it/stored.rs` restores each scene without that release. A scene's folder has the config and the lock file that
the release was run with, and `state.json`:

writes     Its successful AWS writes since the scene before, so a scene is restored by replaying all up to it.
ids        The ids that AWS and Kubernetes made up, oldest first, so that a replay can put its own in their place.
nodes      The marks on each node, by instance id.
groups     Each group's tags and its instances' states, which the replay has to arrive at.

`upgrade` has no state. It is the next commit after `settled`, with the plan that the release saved for it.
Never edit a release's folder: users have these very bytes.
"""

import contextlib
import json
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import yaml

Json = dict[str, Any]

HERE = Path(__file__).resolve().parent
CONFIG, LOCK = "cluster.yaml", "cluster.lock.yaml"
IMAGE_PARAMETER = "/aws/service/eks/optimized-ami/1.34/amazon-linux-2023/x86_64/standard/recommended/image_id"
TERMINATE = "TerminateInstanceInAutoScalingGroup"
MARKS = ("poolwright/", "cluster-autoscaler.kubernetes.io/", "node.kubernetes.io/exclude-")


class Fixture:
    """Both fixtures take a line of JSON and answer with one."""

    def __init__(self, requests: IO[str], answers: IO[str]) -> None:
        self.requests, self.answers = requests, answers

    def __call__(self, command: str, **arguments: Any) -> Any:
        print(json.dumps({"command": command} | arguments), file=self.requests, flush=True)
        return self.answer()

    def answer(self) -> Any:
        answer = json.loads(self.answers.readline())
        if "error" in answer:
            raise RuntimeError(answer["error"])
        return answer["ok"]


class History:
    def __init__(self, binary: Path, work: Path, out: Path, aws: Fixture, plane: Fixture) -> None:
        self.binary, self.work, self.out, self.aws, self.plane = binary, work, out, aws, plane
        shutil.copy(HERE / CONFIG, work)
        self.environment = {
            "HOME": str(work),
            "KUBECONFIG": plane.answer()["kubeconfig"],
            "AWS_ENDPOINT_URL": aws("seed", config=(work / CONFIG).read_text())["endpoint"],
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "dummy-secret-key",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        aws("observe", address=plane("kubelets"))

    def settled(self) -> None:
        self.run(0, "pin")
        self.run(0, "apply", "--yes")
        wait_for("nodes that take pods", lambda: not any(it["spec"].get("taints") for it in self.list("nodes")))
        self.plane("apply_yaml", text=(HERE / "workload.yaml").read_text())
        wait_for("the pods", lambda: {it["status"]["phase"] for it in self.list("pods")} == {"Running"})
        self.record("settled")

    def upgrade(self) -> None:
        self.pin_a_new_image()
        self.run(0, "plan", "--save", "plan.json")
        self.keep("upgrade", "plan.json")

    def failed(self) -> None:
        """The upgrade's canary never joins."""
        self.plane("kubelets", never_join=[self.pinned_image()])
        with (self.work / CONFIG).open("a") as config:
            config.write("      rollout: {readyTimeout: 10s}\n")
        self.run(3, "apply", "--yes")
        self.record("failed")
        shutil.copy(HERE / CONFIG, self.work)

    def surging(self) -> None:
        """With a third image the canary has been replaced, and the next node is in Standby."""
        self.pin_a_new_image()
        self.refuse_terminations()
        with self.killed_apply():
            wait_for("the canary's drain", lambda: self.node_at("draining"))
            self.plane("kubelets", never_join=[self.pinned_image()])
            self.aws("heal")
            wait_for("the next surge", lambda: self.is_in_standby(self.node_at("surging")))
        self.record("surging")

    def draining(self) -> None:
        """That node's pods have been evicted, and its instance is still there."""
        self.plane("kubelets")
        # The kubelets hear of instances at each write, and this one changes nothing.
        self.call("autoscaling", "UpdateAutoScalingGroup", AutoScalingGroupName="prod-web")
        self.refuse_terminations()
        with self.killed_apply():
            name = wait_for("the drain", lambda: self.node_at("draining"))["metadata"]["name"]
            wait_for("an empty node", lambda: not self.list(f"pods?fieldSelector=spec.nodeName={name}"))
        self.record("draining")

    def start(self, *arguments: str) -> subprocess.Popen[bytes]:
        command = [self.binary, *arguments]
        return subprocess.Popen(command, cwd=self.work, env=self.environment, stdin=subprocess.DEVNULL)

    def run(self, code: int, *arguments: str) -> None:
        with self.start(*arguments) as process:
            try:
                if process.wait(300) != code:
                    raise RuntimeError(f"{arguments} exited with {process.returncode}, not {code}")
            finally:
                process.kill()

    @contextlib.contextmanager
    def killed_apply(self) -> Iterator[None]:
        with self.start("apply", "--yes") as process:
            try:
                yield
            finally:
                process.kill()
        # Or the next run would have to wait for it to run out.
        self.plane("delete", path="/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/poolwright")

    def pin_a_new_image(self) -> None:
        self.call("ssm", "PutParameter", Name=IMAGE_PARAMETER, Value="newer", Type="String", Overwrite=True)
        self.run(0, "pin", "--pool", "web")

    def pinned_image(self) -> str:
        return next(it["id"] for it in yaml.safe_load((self.work / LOCK).read_text())["images"] if it["pool"] == "web")

    def refuse_terminations(self) -> None:
        """With an error that the release waits out, so that it stays at the end of a drain."""
        self.aws("fault", kind="fail", action=TERMINATE, code="ScalingActivityInProgress")

    def call(self, service: str, operation: str, **params: Any) -> Json:
        return self.aws("call", service=service, operation=operation, params=params)

    def list(self, resource: str) -> Any:
        return self.plane("get", path=f"/api/v1/{resource}")["items"]

    def node_at(self, stage: str) -> Json | None:
        nodes = self.list("nodes")
        return next(
            (it for it in nodes if it["metadata"].get("annotations", {}).get("poolwright/stage") == stage), None
        )

    def is_in_standby(self, node: Json | None) -> bool:
        instances = self.groups()["prod-web"]["instances"]
        return bool(node) and instances.get(instance_of(node), {}).get("state") == "Standby"

    def groups(self) -> Json:
        return {
            group["AutoScalingGroupName"]: {
                "tags": {it["Key"]: it["Value"] for it in group["Tags"]},
                "instances": {
                    it["InstanceId"]: {"state": it["LifecycleState"], "version": it["LaunchTemplate"]["Version"]}
                    for it in group["Instances"]
                },
            }
            for group in self.call("autoscaling", "DescribeAutoScalingGroups")["AutoScalingGroups"]
        }

    def keep(self, scene: str, *more: str) -> None:
        (self.out / scene).mkdir(parents=True)
        for name in (CONFIG, LOCK, *more):
            shutil.copy(self.work / name, self.out / scene)

    def record(self, scene: str) -> None:
        reservations = self.call("ec2", "DescribeInstances")["Reservations"]
        templates = self.call("ec2", "DescribeLaunchTemplates")["LaunchTemplates"]
        controllers = self.plane("get", path="/apis/apps/v1/replicasets")["items"]
        writes = [it for it in self.aws("calls") if it["write"] and not it["error"]]
        state = {
            "writes": [{key: it[key] for key in ("service", "action", "params")} for it in writes],
            "ids": {
                "instances": [it["InstanceId"] for reservation in reservations for it in reservation["Instances"]],
                "templates": [it["LaunchTemplateId"] for it in templates],
                "replicaSets": [it["metadata"]["uid"] for it in controllers],
            },
            "nodes": {instance_of(node): marks(node) for node in self.list("nodes")},
            "groups": self.groups(),
        }
        self.keep(scene)
        (self.out / scene / "state.json").write_text(json.dumps(state, indent=1) + "\n")


def instance_of(node: Json) -> str:
    return node["spec"]["providerID"].rpartition("/")[2]


def marks(node: Json) -> Json:
    """As a merge patch."""
    metadata = {
        kind: {key: value for key, value in node["metadata"].get(kind, {}).items() if key.startswith(MARKS)}
        for kind in ("labels", "annotations")
    }
    taints = [it for it in node["spec"].get("taints", []) if it["key"].startswith(MARKS)]
    return {"metadata": metadata, "spec": {"unschedulable": node["spec"].get("unschedulable"), "taints": taints}}


def wait_for(what: str, find: Callable[[], Any]) -> Any:
    deadline = time.monotonic() + 180
    while not (found := find()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.1)
    return found


def serve(fixture: str) -> subprocess.Popen[str]:
    return subprocess.Popen([HERE.parent / fixture / "serve"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit("Usage: capture BINARY")
    binary = Path(sys.argv[1]).resolve()
    out = HERE / subprocess.check_output([binary, "--version"], text=True).split()[-1]
    if out.exists():
        sys.exit(f"{out} exists, and what a release stores does not change")
    with serve("moto") as moto, serve("kubernetes") as plane, tempfile.TemporaryDirectory() as work:
        host, port = moto.stdout.readline().split(":")
        with socket.create_connection((host, int(port))) as account, account.makefile("rw") as lines:
            history = History(binary, Path(work), out, Fixture(lines, lines), Fixture(plane.stdin, plane.stdout))
            for scene in (history.settled, history.upgrade, history.failed, history.surging, history.draining):
                scene()


if __name__ == "__main__":
    main()
