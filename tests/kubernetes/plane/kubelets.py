"""Stands in for the kubelets of an AWS fixture's instances, and for the cloud's node controller.

The AWS fixture sends an empty line before each write and its instances after it, and waits for an answer to both.
No pod stops in between, so a terminated instance is judged by the pods that it had at that very moment.
"""

import contextlib
import json
import socket
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from .api import Api, Json, RefusedError

TEMPLATE = "k8s.io/cluster-autoscaler/node-template"


@dataclass
class Options:
    custom_host_names: bool = False
    provider_ids: bool = True
    # Instances of these images get no Node.
    never_join: list[str] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)
    allocatable: dict[str, str] = field(default_factory=lambda: {"cpu": "4", "memory": "16Gi", "pods": "110"})
    # How long a deleted pod runs on.
    stop_seconds: float = 0.3


class Kubelets:
    def __init__(self, api: Api) -> None:
        self.api = api
        self.options = Options()
        self.lock = threading.Lock()
        # Node names by instance id.
        self.nodes: dict[str, str] = {}
        self.removed: set[str] = set()
        self.stopping_since: dict[str, float] = {}
        self.lost: list[str] = []
        self.crash: str | None = None
        self.listener = socket.create_server(("127.0.0.1", 0))
        for job in (self.follow_cloud, self.run_pods):
            threading.Thread(target=self.guarded, args=[job], daemon=True).start()

    def configure(self, options: Options) -> str:
        with self.lock:
            self.options = options
        return "{}:{}".format(*self.listener.getsockname())

    def losses(self) -> list[str]:
        with self.lock:
            if self.crash:
                raise RuntimeError(f"the kubelets crashed:\n{self.crash}")
            return list(self.lost)

    def guarded(self, job: Callable[[], None]) -> None:
        try:
            job()
        except Exception:
            self.crash = traceback.format_exc()

    def follow_cloud(self) -> None:
        with self.listener.accept()[0] as cloud, cloud.makefile("rb") as lines:
            while lines.readline():
                with self.lock:
                    cloud.sendall(b"\n")
                    self.match(json.loads(lines.readline()))
                cloud.sendall(b"\n")

    def match(self, running: list[Json]) -> None:
        for instance in self.nodes.keys() - {it["id"] for it in running}:
            name = self.nodes.pop(instance)
            if any(map(is_workload, self.pods(f"spec.nodeName={name}"))):
                self.lost.append(instance)
            self.removed.add(name)
            with overtaken():
                self.api.send("DELETE", f"/api/v1/nodes/{name}")
        for it in running:
            if it["state"] == "InService" and it["id"] not in self.nodes and it["image"] not in self.options.never_join:
                name = self.api.send("POST", "/api/v1/nodes", node(it, self.options))["metadata"]["name"]
                self.nodes[it["id"]] = name
                self.removed.discard(name)

    def pods(self, fields: str) -> list[Json]:
        return self.api.get(f"/api/v1/pods?fieldSelector={fields}")["items"]

    def run_pods(self) -> None:
        while True:
            with self.lock:
                for pod in self.pods("spec.nodeName!="):
                    with overtaken():
                        self.run_pod(pod)
            time.sleep(0.1)

    def run_pod(self, pod: Json) -> None:
        meta, now = pod["metadata"], time.monotonic()
        path = f"/api/v1/namespaces/{meta['namespace']}/pods/{meta['name']}"
        stopping = "deletionTimestamp" in meta
        stopped = stopping and now - self.stopping_since.setdefault(meta["uid"], now) >= self.options.stop_seconds
        if stopped or pod["spec"]["nodeName"] in self.removed:
            self.api.send("DELETE", path, {"gracePeriodSeconds": 0, "preconditions": {"uid": meta["uid"]}})
        elif not stopping and pod["status"]["phase"] == "Pending":
            since = {"status": "True", "lastTransitionTime": meta["creationTimestamp"]}
            conditions = [{"type": it} | since for it in ("PodScheduled", "Initialized", "ContainersReady", "Ready")]
            status = {"phase": "Running", "conditions": conditions}
            self.api.patch(
                f"{path}/status", {"metadata": {"resourceVersion": meta["resourceVersion"]}, "status": status}
            )


@contextlib.contextmanager
def overtaken() -> Iterator[None]:
    """Lets it pass that somebody else changed or removed the object first."""
    try:
        yield
    except RefusedError as error:
        if error.code not in (404, 409):
            raise


def is_workload(pod: Json) -> bool:
    meta = pod["metadata"]
    daemon = any(owner["kind"] == "DaemonSet" for owner in meta.get("ownerReferences", []))
    mirror = "kubernetes.io/config.mirror" in meta.get("annotations", {})
    return pod["status"]["phase"] == "Running" and not daemon and not mirror


def node(instance: Json, options: Options) -> Json:
    """No user data runs, so its labels and taints are those that its group's tags promise to cluster-autoscaler."""

    def promised(kind: str) -> dict[str, str]:
        prefix = f"{TEMPLATE}/{kind}/"
        return {key.removeprefix(prefix): it for key, it in instance["tags"].items() if key.startswith(prefix)}

    usual = f"ip-{instance['ip'].replace('.', '-')}.{instance['zone'][:-1].rstrip('-')}.compute.internal"
    name = f"host-{instance['id'][:1:-1]}" if options.custom_host_names else usual
    labels = {
        "kubernetes.io/hostname": name,
        "kubernetes.io/os": "linux",
        "node.kubernetes.io/instance-type": instance["type"],
        "topology.kubernetes.io/zone": instance["zone"],
    }
    taints = [(key, *it.rpartition(":")[::2]) for key, it in promised("taint").items()]
    spec: Json = {"taints": [{"key": key, "value": value, "effect": effect} for key, value, effect in taints]}
    if options.provider_ids:
        spec["providerID"] = instance.get("provider_id", f"aws:///{instance['zone']}/{instance['id']}")
    status = {
        "addresses": [{"type": "InternalIP", "address": instance["ip"]}],
        "allocatable": options.allocatable,
        "capacity": options.allocatable,
        "conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady"}],
        "nodeInfo": {"kubeletVersion": "v1.34.0", "osImage": "Amazon Linux 2023"},
    }
    metadata = {"name": name, "labels": labels | promised("label") | options.labels}
    return {"metadata": metadata, "spec": spec, "status": status}
