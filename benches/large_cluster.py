#!/usr/bin/env python3
"""Rolls a pool of four nodes in a small cluster and in a large one: large_cluster.py BINARY [CASE...]. Linux only.

The pool is moto's, and its nodes and pods are those of a real control plane. The rest of the cluster is made up by the
proxy in tests/kubernetes/plane/crowd.py, which also counts the requests and the bytes of their replies.
"""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness import Account, environment, fixture, run, scratch

Json = dict[str, Any]

SIZES = (20, 5000)
IMAGES = ("ami-00000000000000001", "ami-00000000000000002")
POOL, REPLICAS = 4, 20
OLD_NODES = {"labels": {"disk": "ssd"}}
APP = {"app": "web"}


@dataclass
class Case:
    # What the run has to print, to show that it took the path that is meant.
    says: str
    exits: int = 0
    command: tuple[str, ...] = ("apply", "--yes")
    rollout: Json = field(default_factory=dict)
    disruptions: int = 5
    pod: Json = field(default_factory=dict)
    new_nodes: Json = field(default_factory=dict)


CASES = {
    "plan": Case("will block: budget default/web", command=("plan",), disruptions=0),
    "rollout": Case("4 nodes replaced"),
    "blocked-drain": Case("allows no disruption", 3, rollout={"drainTimeout": "20s"}, disruptions=0),
    "pending-pods": Case(
        "to be scheduled",
        3,
        rollout={"readyTimeout": "20s", "requireRoom": False},
        pod={"nodeSelector": OLD_NODES["labels"]},
    ),
    "no-room": Case("would fit on no other node", 3, new_nodes={"allocatable": {"cpu": "100m", "pods": "110"}}),
}


class Plane:
    """A control plane of tests/kubernetes."""

    def __init__(self, stack: ExitStack) -> None:
        script = Path(__file__).resolve().parent.parent / "tests/kubernetes/serve"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.server = stack.enter_context(subprocess.Popen([script], text=True, **pipes))
        self.answer()

    def answer(self) -> Any:
        answer = json.loads(self.server.stdout.readline())
        return answer["ok"] if "ok" in answer else sys.exit(answer["error"])

    def ask(self, command: str, **settings: Any) -> Any:
        print(json.dumps({"command": command, **settings}), file=self.server.stdin, flush=True)
        return self.answer()

    def wait_for(self, path: str, test: Callable[[Json], bool]) -> None:
        deadline = time.monotonic() + 180
        while not test(self.ask("get", path=path)):
            if time.monotonic() > deadline:
                sys.exit(f"gave up waiting for {path}")
            time.sleep(0.2)


def config(user: Json, image: str, rollout: Json) -> str:
    server = {"endpoint": user["server"], "certificateAuthority": user["certificate_authority"]}
    pool = {"name": "web", "instanceType": "m6i.xlarge", "count": POOL, "amiId": image, "rollout": rollout}
    cluster = {"clusterName": "prod", "region": "us-west-2", "kubernetesVersion": "1.34"}
    cluster |= {"apiServer": server | {"serviceCIDR": "10.96.0.0/16"}}
    return json.dumps(cluster | {"subnets": [{"name": "a", "id": "subnet-0000000a"}], "worker": {"nodePools": [pool]}})


def deploy(plane: Plane, case: Case) -> None:
    """Five pods fill a node."""
    container = {"name": "main", "image": "none", "resources": {"requests": {"cpu": "700m"}}}
    template = {"metadata": {"labels": APP}, "spec": {"containers": [container]} | case.pod}
    for version, kind, spec in (
        ("apps/v1", "Deployment", {"replicas": REPLICAS, "template": template}),
        ("policy/v1", "PodDisruptionBudget", {"maxUnavailable": case.disruptions}),
    ):
        spec["selector"] = {"matchLabels": APP}
        plane.ask("apply", manifest={"apiVersion": version, "kind": kind, "metadata": {"name": "web"}, "spec": spec})
    budget = "/apis/policy/v1/namespaces/default/poddisruptionbudgets/web"
    plane.wait_for(budget, lambda it: it["status"]["currentHealthy"] == REPLICAS)


def measure(binary: str, moto: str, name: str, nodes: int) -> None:
    with ExitStack() as stack:
        case, folder, plane = CASES[name], scratch(stack), Plane(stack)
        user = plane.ask("crowd", nodes=nodes)
        before, after = (config(user, image, {"soak": "0"} | case.rollout) for image in IMAGES)
        account = Account(stack, moto, before)
        account.ask("seed", config=after)
        account.ask("observe", address=plane.ask("kubelets", **OLD_NODES))
        variables = environment(folder, account.endpoint) | {"KUBECONFIG": user["kubeconfig"]}
        (folder / "cluster.yaml").write_text(before)
        run([binary, "apply", "--yes", "--skip-rollout"], folder, variables)
        deploy(plane, case)

        (folder / "cluster.yaml").write_text(after)
        plane.ask("kubelets", **case.new_nodes)
        plane.ask("traffic")
        done = run([binary, *case.command], folder, variables, case.exits)
        traffic = plane.ask("traffic")
        if case.says not in done.output or plane.ask("lost_undrained"):
            sys.exit(f"{name} lost a pod, or did not print {case.says!r}:\n{done.output}")

    requests, size = (sum(it[key] for it in traffic.values()) for key in ("requests", "bytes"))
    largest = sorted(traffic.items(), key=lambda it: -it[1]["bytes"])[:3]
    detail = ", ".join(f"{call} {it['bytes'] / 1e6:.2f} MB in {it['requests']}" for call, it in largest)
    figures = f"{done.seconds:7.1f}  {done.megabytes:7.0f}  {requests:8}  {size / 1e6:8.2f}"
    print(f"{name:13}  {nodes:5}  {nodes * 30:6}  {figures}  {detail}", flush=True)


def main(binary: str, *cases: str) -> None:
    if unknown := set(cases) - set(CASES):
        sys.exit(f"there is no case {unknown.pop()}; choose from {', '.join(CASES)}")
    with ExitStack() as stack:
        moto = fixture(stack, "moto")
        print("case           nodes    pods  seconds  peak MB  requests  reply MB  mostly")
        for name in cases or CASES:
            for nodes in SIZES:
                measure(str(Path(binary).resolve()), moto, name, nodes)


if __name__ == "__main__":
    main(*sys.argv[1:])
