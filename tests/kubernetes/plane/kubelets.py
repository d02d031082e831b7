"""Stands in for the kubelets of AWS fixtures' instances, and for the cloud's node controller.

An AWS fixture sends an empty line before each write and its instances after it, and waits for an answer to both.
No pod stops in between, so a terminated instance is judged by the pods that it had at that very moment.
Several accounts can share the cluster. Their addresses overlap, so they need `custom_host_names`.
"""

import json
import re
import socket
import threading
import time
import traceback
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from .api import Api, Json, overtaken
from .mirror import Mirror, holds
from .observer import Observer
from .pods import Pods, condition, has_ended, is_per_node
from .volumes import ATTACHMENTS, Volumes

TEMPLATE = "k8s.io/cluster-autoscaler/node-template"


@dataclass
class Options:
    custom_host_names: bool = False
    provider_ids: bool = True
    # Instances of these images get no Node.
    never_join: list[str] = field(default_factory=list)
    # Nodes of these images are Ready, but only per-node pods start on them.
    start_no_pods: list[str] = field(default_factory=list)
    # Seconds by image: its nodes are Ready for that long, and then never again.
    not_ready_after: dict[str, float] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    allocatable: dict[str, str] = field(default_factory=lambda: {"cpu": "4", "memory": "16Gi", "pods": "110"})
    # How long a deleted pod runs on.
    stop_seconds: float = 0.3
    detach_seconds: float = 0


@dataclass
class Machine:
    image: str
    joined: float


class Kubelets:
    def __init__(self, api: Api) -> None:
        self.api = api
        self.options = Options()
        self.lock = threading.Lock()
        # By node name. A node that a test made by itself has none.
        self.machines: dict[str, Machine] = {}
        self.removed: set[str] = set()
        self.crash: str | None = None
        self.pods, self.nodes = Mirror(api, "/api/v1/pods"), Mirror(api, "/api/v1/nodes")
        self.attachments = Mirror(api, ATTACHMENTS)
        self.runtime, self.volumes = Pods(api), Volumes(api)
        self.observer = Observer(api, self.pods, self.nodes)
        self.listener = socket.create_server(("127.0.0.1", 0))
        for job in (self.pods.follow, self.nodes.follow, self.attachments.follow, self.accept_clouds, self.run):
            self.in_background(job)

    def configure(self, options: Options) -> str:
        with self.lock:
            self.options = options
        return "{}:{}".format(*self.listener.getsockname())

    def in_background(self, job: Callable[[], None]) -> None:
        def guarded() -> None:
            try:
                job()
            except Exception:
                self.crash = traceback.format_exc()

        threading.Thread(target=guarded, daemon=True).start()

    def accept_clouds(self) -> None:
        while True:
            self.in_background(partial(self.follow_cloud, self.listener.accept()[0]))

    def follow_cloud(self, cloud: socket.socket) -> None:
        # Node names by instance id.
        joined: dict[str, str] = {}
        with cloud, cloud.makefile("rb") as lines:
            while lines.readline():
                with self.lock:
                    cloud.sendall(b"\n")
                    self.match(joined, json.loads(lines.readline()))
                cloud.sendall(b"\n")

    def match(self, joined: dict[str, str], running: list[Json]) -> None:
        """A node lasts for as long as its instance runs, whatever state its group has it in."""
        for instance in joined.keys() - {it["id"] for it in running}:
            name = joined.pop(instance)
            self.observer.terminated(instance, name)
            self.removed.add(name)
            del self.machines[name]
            with overtaken():
                self.api.send("DELETE", f"/api/v1/nodes/{name}")
        for it in running:
            if it["state"] == "InService" and it["id"] not in joined and it["image"] not in self.options.never_join:
                name = self.api.send("POST", "/api/v1/nodes", node(it, self.options))["metadata"]["name"]
                joined[it["id"]], self.machines[name] = name, Machine(it["image"], time.monotonic())
                self.removed.discard(name)

    def run(self) -> None:
        while True:
            with self.lock:
                self.step()
            time.sleep(0.1)

    def step(self) -> None:
        nodes = {it["metadata"]["name"]: it for it in self.nodes.items()}
        hosted = defaultdict(list)
        for pod in self.pods.items():
            if name := pod["spec"].get("nodeName"):
                hosted[name].append(pod)
                with overtaken():
                    self.run_pod(pod, name, nodes.get(name))
        for name in nodes.keys() & self.machines.keys():
            with overtaken():
                self.run_node(name, nodes[name], hosted[name])
        for attachment in self.attachments.items():
            with overtaken():
                self.volumes.serve(attachment, self.options.detach_seconds)

    def has_failed(self, name: str) -> bool:
        machine = self.machines.get(name)
        seconds = machine and self.options.not_ready_after.get(machine.image)
        return seconds is not None and time.monotonic() - machine.joined >= seconds

    def run_node(self, name: str, node: Json, pods: list[Json]) -> None:
        if not self.has_failed(name):
            self.volumes.report_use(node, [pod for pod in pods if not has_ended(pod)])
        elif holds(node, "Ready"):
            conditions = [condition("Ready", False) | {"reason": "KubeletNotReady"}]
            self.api.patch(f"/api/v1/nodes/{name}/status", {"status": {"conditions": conditions}})

    def run_pod(self, pod: Json, host: str, node: Json | None) -> None:
        barren = host in self.machines and self.machines[host].image in self.options.start_no_pods
        if host in self.removed:
            self.runtime.remove(pod)
        elif self.has_failed(host):
            # Such a node starts nothing, and never confirms that a pod has stopped.
            if holds(pod, "Ready"):
                self.runtime.report(pod, "Running", ready=False)
        elif "deletionTimestamp" in pod["metadata"]:
            self.runtime.stop(pod, self.options.stop_seconds)
        elif pod["status"]["phase"] == "Pending":
            if (is_per_node(pod) or not barren) and self.volumes.are_attached(pod, node):
                self.runtime.start(pod)
        elif not has_ended(pod):
            self.runtime.run(pod)


def node(instance: Json, options: Options) -> Json:
    """No user data runs, so it has the labels and taints that its group's tags promise to cluster-autoscaler.

    It also has the labels of any `--node-labels` flag in the user data.
    """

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
    for flag in re.findall(r"--node-labels=([\w./=,-]+)", instance.get("user_data", "")):
        labels |= dict(label.partition("=")[::2] for label in flag.split(",") if label)
    taints = [(key, *it.rpartition(":")[::2]) for key, it in promised("taint").items()]
    spec: Json = {"taints": [{"key": key, "value": value, "effect": effect} for key, value, effect in taints]}
    if options.provider_ids:
        spec["providerID"] = instance.get("provider_id", f"aws:///{instance['zone']}/{instance['id']}")
    status = {
        "addresses": [{"type": "InternalIP", "address": instance["ip"]}],
        "allocatable": options.allocatable,
        "capacity": options.allocatable,
        "conditions": [condition("Ready", True) | {"reason": "KubeletReady"}],
        "nodeInfo": {"kubeletVersion": "v1.34.0", "osImage": "Amazon Linux 2023"},
    }
    annotations = {"volumes.kubernetes.io/controller-managed-attach-detach": "true"}
    metadata = {"name": name, "labels": labels | promised("label") | options.labels, "annotations": annotations}
    return {"metadata": metadata, "spec": spec, "status": status}
