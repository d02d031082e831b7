"""Stands in for a CSI driver, and for the kubelets' part in mounting its volumes.

The real attach-detach controller decides when a volume is attached and detached. Other drivers' are left alone.
"""

import time

from .api import Api, Json

DRIVER = "disk.stand-in.test"
ATTACHMENTS = "/apis/storage.k8s.io/v1/volumeattachments"


class Volumes:
    def __init__(self, api: Api) -> None:
        self.api = api
        self.detaching_since: dict[str, float] = {}
        # By namespace and claim: what a node's status calls the volume, or `None` if it is not this driver's.
        self.names: dict[tuple[str, str], str | None] = {}

    def serve(self, attachment: Json, detach_seconds: float) -> None:
        if attachment["spec"]["attacher"] != DRIVER:
            return
        meta, now = attachment["metadata"], time.monotonic()
        path = f"{ATTACHMENTS}/{meta['name']}"
        if "deletionTimestamp" in meta:
            if now - self.detaching_since.setdefault(meta["uid"], now) >= detach_seconds:
                self.api.patch(path, {"metadata": {"resourceVersion": meta["resourceVersion"], "finalizers": None}})
        elif not meta.get("finalizers"):
            held = {"resourceVersion": meta["resourceVersion"], "finalizers": [f"{DRIVER}/attached"]}
            self.api.patch(path, {"metadata": held})
        elif not attachment["status"]["attached"]:
            self.api.patch(f"{path}/status", {"status": {"attached": True}})

    def report_use(self, node: Json, pods: list[Json]) -> None:
        """The controller detaches nothing that a node says it uses."""
        used = sorted({name for pod in pods for name in self.of(pod)})
        if used != node["status"].get("volumesInUse", []):
            self.api.patch(f"/api/v1/nodes/{node['metadata']['name']}/status", {"status": {"volumesInUse": used}})

    def are_attached(self, pod: Json, node: Json | None) -> bool:
        attached = node["status"].get("volumesAttached", []) if node else []
        return self.of(pod) <= {it["name"] for it in attached}

    def of(self, pod: Json) -> set[str]:
        sources = (volume.get("persistentVolumeClaim") for volume in pod["spec"].get("volumes", []))
        names = (self.name(pod["metadata"]["namespace"], source["claimName"]) for source in sources if source)
        return {name for name in names if name}

    def name(self, namespace: str, claim: str) -> str | None:
        if (namespace, claim) not in self.names:
            found = self.api.get(f"/api/v1/namespaces/{namespace}/persistentvolumeclaims/{claim}")
            bound = found and found["spec"].get("volumeName")
            volume = bound and self.api.get(f"/api/v1/persistentvolumes/{bound}")
            if not volume:
                return None
            csi = volume["spec"].get("csi", {})
            ours = csi.get("driver") == DRIVER
            self.names[namespace, claim] = f"kubernetes.io/csi/{DRIVER}^{csi['volumeHandle']}" if ours else None
        return self.names[namespace, claim]
