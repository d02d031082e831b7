"""What became of the workloads, by every change to a pod or a node. It takes nothing from poolwright.

A workload is the pods of a namespace that share the label `app`, whoever owns them.
"""

import time
from collections import defaultdict

from .api import Api, Json
from .mirror import Mirror, holds
from .pods import is_per_node
from .volumes import ATTACHMENTS

EXCLUDED = "node.kubernetes.io/exclude-from-external-load-balancers"


class Observer:
    def __init__(self, api: Api, pods: Mirror, nodes: Mirror) -> None:
        self.api, self.pods = api, pods
        # By namespace and workload.
        self.lowest: dict[str, dict[str, int]] = defaultdict(dict)
        self.evicted: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        self.excluded_since: dict[str, float] = {}
        self.terminations: list[Json] = []
        pods.listeners.append(self.pod_changed)
        nodes.listeners.append(self.node_changed)

    def begin(self, namespace: str) -> None:
        """Forgets what happened to the namespace's workloads so far."""
        self.pods.catch_up()
        with self.pods.lock:
            self.lowest[namespace] = self.serving(namespace)
            self.evicted[namespace].clear()

    def report(self, namespace: str) -> Json:
        self.pods.catch_up()
        with self.pods.lock:
            evicted = {name: list(pods) for name, pods in self.evicted[namespace].items()}
            return {"serving": self.serving(namespace), "lowest": dict(self.lowest[namespace]), "evicted": evicted}

    def serving(self, namespace: str) -> dict[str, int]:
        counts = dict.fromkeys(self.lowest[namespace], 0)
        for pod in self.pods.items():
            if pod["metadata"]["namespace"] == namespace:
                counts[workload(pod)] = counts.get(workload(pod), 0) + serves(pod)
        return counts

    def pod_changed(self, before: Json | None, after: Json | None) -> None:
        if not before:
            return
        namespace = before["metadata"]["namespace"]
        if lowest := self.lowest[namespace]:
            serving = self.serving(namespace)
            lowest.update({name: min(count, serving[name]) for name, count in lowest.items()})
        # The API server sets this condition on a pod that it evicts, just before it deletes it.
        if holds(before, "DisruptionTarget") and not is_leaving(before) and (not after or is_leaving(after)):
            self.evicted[namespace][workload(before)].append(before["metadata"]["name"])

    def node_changed(self, before: Json | None, after: Json | None) -> None:
        if after and EXCLUDED in after["metadata"].get("labels", {}):
            self.excluded_since.setdefault(after["metadata"]["name"], time.monotonic())
        elif before:
            self.excluded_since.pop(before["metadata"]["name"], None)

    def terminated(self, instance: str, node: str) -> None:
        """Asks the server itself, as the mirrors may be a moment behind."""
        since = self.excluded_since.get(node)
        excluded_seconds = None if since is None else time.monotonic() - since
        pods = self.api.get(f"/api/v1/pods?fieldSelector=spec.nodeName={node}")["items"]
        running = [pod for pod in pods if is_at_work(pod) and not is_per_node(pod)]
        attachments = [it["spec"] for it in self.api.get(ATTACHMENTS)["items"] if it["spec"]["nodeName"] == node]
        self.terminations.append(
            {
                "instance": instance,
                "pods": [pod["metadata"]["name"] for pod in running],
                "volumes": [it["source"].get("persistentVolumeName", "") for it in attachments],
                "excluded_seconds": excluded_seconds,
            }
        )


def workload(pod: Json) -> str:
    return pod["metadata"].get("labels", {}).get("app", "")


def is_leaving(pod: Json) -> bool:
    return "deletionTimestamp" in pod["metadata"]


def is_at_work(pod: Json) -> bool:
    """A node that has failed never confirms that a deleted pod has stopped, so an unready one counts as gone."""
    return pod["status"]["phase"] == "Running" and (holds(pod, "Ready") or not is_leaving(pod))


def serves(pod: Json) -> bool:
    """Whether a Service would send to it."""
    return holds(pod, "Ready") and not is_leaving(pod)
