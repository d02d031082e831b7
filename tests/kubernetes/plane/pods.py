"""A pod's life under a stand-in kubelet. No container runs, so annotations say how one would behave.

stand-in/start-seconds  how long it runs before it is Ready
stand-in/stop-seconds   how long it runs on once it is deleted
stand-in/end-seconds    how soon it succeeds, counted from when the running pod is first seen with this annotation
"""

import time
from datetime import UTC, datetime

from .api import Api, Json
from .mirror import holds


class Pods:
    def __init__(self, api: Api) -> None:
        self.api = api
        # By uid and by what is timed.
        self.since: dict[tuple[str, str], float] = {}

    def start(self, pod: Json) -> None:
        self.report(pod, "Running", ready=self.is_due(pod, "start", 0))

    def run(self, pod: Json) -> None:
        """A pod with none of the annotations keeps whatever status a test gives it."""
        if "stand-in/start-seconds" in annotations(pod) and not holds(pod, "Ready") and self.is_due(pod, "start", 0):
            self.report(pod, "Running", ready=True)
        elif "stand-in/end-seconds" in annotations(pod) and self.is_due(pod, "end", 0):
            self.report(pod, "Succeeded", ready=False)

    def stop(self, pod: Json, usual_seconds: float) -> None:
        if not self.is_due(pod, "stop", usual_seconds):
            return
        # A Job's container that is told to stop exits with an error.
        if pod["spec"]["restartPolicy"] != "Always" and not has_ended(pod):
            self.report(pod, "Failed", ready=False)
        self.remove(pod)

    def remove(self, pod: Json) -> None:
        self.api.send("DELETE", path(pod), {"gracePeriodSeconds": 0, "preconditions": {"uid": pod["metadata"]["uid"]}})

    def is_due(self, pod: Json, what: str, usual_seconds: float) -> bool:
        now, seconds = time.monotonic(), float(annotations(pod).get(f"stand-in/{what}-seconds", usual_seconds))
        return now - self.since.setdefault((pod["metadata"]["uid"], what), now) >= seconds

    def report(self, pod: Json, phase: str, ready: bool) -> None:
        states = {"PodScheduled": True, "Initialized": True, "ContainersReady": ready, "Ready": ready}
        conditions = [condition(name, state) for name, state in states.items() if not (state and holds(pod, name))]
        status = {"phase": phase, "conditions": conditions, "startTime": pod["status"].get("startTime", timestamp())}
        patch = {"metadata": {"resourceVersion": pod["metadata"]["resourceVersion"]}, "status": status}
        # This kind of patch keeps the conditions that others have set.
        self.api.send("PATCH", f"{path(pod)}/status", patch, "strategic-merge-patch+json")


def timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def condition(name: str, state: bool) -> Json:
    """One that has just changed."""
    return {"type": name, "status": str(state), "lastTransitionTime": timestamp()}


def path(pod: Json) -> str:
    return "/api/v1/namespaces/{namespace}/pods/{name}".format_map(pod["metadata"])


def annotations(pod: Json) -> dict[str, str]:
    return pod["metadata"].get("annotations", {})


def has_ended(pod: Json) -> bool:
    return pod["status"]["phase"] in ("Succeeded", "Failed")


def is_per_node(pod: Json) -> bool:
    """Whether it belongs to its node, and so is meant to go down with it."""
    daemon = any(owner["kind"] == "DaemonSet" for owner in pod["metadata"].get("ownerReferences", []))
    marks = ("kubernetes.io/config.mirror", "cluster-autoscaler.kubernetes.io/daemonset-pod")
    return daemon or any(mark in annotations(pod) for mark in marks)
