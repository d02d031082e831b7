"""What each story starts with: an empty account and an empty cluster, whose nodes will be the account's instances."""

import contextlib
import json
import os
import subprocess
import sys
import unittest
from collections.abc import Callable
from pathlib import Path

import jail
import workloads
from account import Account
from client import Client, serving
from machines import Machines
from plane.api import Json, wait_for
from plane.servers import Servers
from volume import Disk

GROUP = "prod-web"
# Shorter than the defaults, which are for real boots.
ROLLOUT = {"soak": "5s", "readyTimeout": "2m", "drainTimeout": "2m"}
# Only so that a hang fails its story.
DEADLINE = 420


class Story(unittest.TestCase):
    @classmethod
    def setUpClass(cls) -> None:
        jail.prepare_sandbox()
        serve = jail.HERE.parent / "moto/serve"
        moto = cls.enterClassContext(subprocess.Popen(serve, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
        cls.moto = moto.stdout.readline().strip()

    def setUp(self) -> None:
        self.folder = Path(os.environ["SANDBOX"], self._testMethodName)
        self.folder.mkdir()
        self.disk = Disk(self.folder)
        servers = self.enterContext(contextlib.closing(Servers(self.folder, bind_address="0.0.0.0")))
        servers.start()
        self.api = servers.api
        self.addCleanup(self.api.connection.close)
        self.account = self.enterContext(contextlib.closing(Account(self.moto)))
        self.environment = {
            "HOME": str(self.folder),
            "KUBECONFIG": servers.user("admin", servers.tokens["admin"])["kubeconfig"],
            "AWS_ENDPOINT_URL": self.account.command("seed")["endpoint"],
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "dummy-secret-key",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        self.machines = self.enterContext(contextlib.closing(Machines(self.account, servers, self.disk)))
        self.said = ""

    def begin(self, nodes: int, manifests: list[Json]) -> None:
        """Creates the pool, and waits until the workload, which is the last manifest, serves on it."""
        self.size, self.replicas = nodes, manifests[-1]["spec"]["replicas"]
        self.assertEqual(self.apply("one"), 0, self.said)
        self.wait_for("the nodes", lambda: sum(not it["spec"].get("taints") for it in self.nodes()) == nodes)
        for manifest in manifests:
            self.api.apply(manifest)
        self.wait_for_pods()

    def roll(self, flags: tuple[str, ...] = (), **rollout: str) -> tuple[int, Client]:
        """Applies a second version while a client polls. Gives the exit code, and what the client saw."""
        with Client(self.api, workloads.NAME) as client:
            code = self.apply("two", flags, **rollout)
        self.machines.check()
        print(f"exit {code}, {client} ... ", end="", file=sys.stderr, flush=True)
        return code, client

    def apply(self, version: str, flags: tuple[str, ...] = (), **rollout: str) -> int:
        pool = {
            "name": "web",
            "instanceType": "m6i.large",
            "count": self.size,
            "nodeLabels": {"version": version},
            "kubelet": {"flags": flags},
            "rollout": ROLLOUT | rollout,
        }
        subnets = [{"name": "a", "id": "subnet-0000000a"}]
        config = {"clusterName": "prod", "region": "us-west-2", "subnets": subnets, "worker": {"nodePools": [pool]}}
        (self.folder / "cluster.yaml").write_text(json.dumps(config))
        with (self.folder / "poolwright.log").open("w+") as log:
            command = [os.environ["BINARY"], "apply", "--yes"]
            try:
                ran = subprocess.run(
                    command, cwd=self.folder, env=self.environment, stdout=log, stderr=log, timeout=DEADLINE
                )
            except subprocess.TimeoutExpired:
                ran = None
            log.seek(0)
            self.said = f"poolwright said:\n{log.read()}"
        self.assertIsNotNone(ran, f"apply hangs; {self.said}")
        return ran.returncode

    def wait_for(self, what: str, done: Callable[[], object]) -> None:
        try:
            wait_for(what, lambda: self.machines.check() or done())
        except TimeoutError as error:
            events = (
                f"{it['involvedObject']['name']}: {it['message']}" for it in self.api.get("/api/v1/events")["items"]
            )
            self.fail("\n".join([str(error), *events, self.said]))

    def wait_for_pods(self) -> None:
        self.wait_for("the pods to serve", lambda: len(self.pages()) == self.replicas)

    def pages(self) -> list[str]:
        return serving(self.api, workloads.NAME)

    def nodes(self) -> list[Json]:
        return self.api.get("/api/v1/nodes")["items"]

    def group(self) -> Json:
        groups = self.account.call("autoscaling", "DescribeAutoScalingGroups", AutoScalingGroupNames=[GROUP])
        return groups["AutoScalingGroups"][0]

    def instances(self) -> dict[str, str]:
        """Their states, by id."""
        return {it["InstanceId"]: it["LifecycleState"] for it in self.group()["Instances"]}

    def assert_in_service(self, version: str) -> None:
        """The pool has its size, and its kubelets registered that version's label and take pods."""
        group = self.group()
        self.assertEqual([group[it] for it in ("MinSize", "DesiredCapacity", "MaxSize")], [self.size] * 3, self.said)
        self.assertEqual(list(self.instances().values()), ["InService"] * self.size, self.said)
        nodes = [(it["metadata"]["labels"]["version"], it["spec"].get("unschedulable", False)) for it in self.nodes()]
        self.assertEqual(nodes, [(version, False)] * self.size, self.said)
