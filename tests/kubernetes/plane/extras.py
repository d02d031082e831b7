"""Made-up objects, as large as those of a production cluster. No instance stands behind them."""

import hashlib
from typing import Any

from .api import Json

TIME = "2026-01-01T00:00:00Z"
REGISTRY = "123456789012.dkr.ecr.us-west-2.amazonaws.com"
PODS_A_NODE = 30
# They leave no room for another pod.
NODE_MILLICORES, POD_MILLICORES = 15_900, 530


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def address(number: int) -> str:
    return f"172.16.{number // 256}.{number % 256}"


def node_name(number: int) -> str:
    return f"ip-{address(number).replace('.', '-')}.us-west-2.compute.internal"


def node_labels(number: int) -> dict[str, str]:
    zone = f"us-west-2{'abc'[number % 3]}"
    current = {"kubernetes.io/arch": "amd64", "kubernetes.io/os": "linux", "kubernetes.io/hostname": node_name(number)}
    current |= {"topology.kubernetes.io/region": "us-west-2", "topology.kubernetes.io/zone": zone}
    older = {f"beta.{key}": value for key, value in current.items()}
    return current | older | {"node.kubernetes.io/instance-type": "m6i.4xlarge", "team": f"team-{number % 100}"}


def owned(value: Any) -> Json:
    """The fields of `value`, as managedFields lists them."""
    if isinstance(value, dict):
        return {f"f:{key}": owned(it) for key, it in value.items()}
    keyed = [it for it in value if isinstance(it, dict) and it.keys() & {"name", "type"}] if type(value) is list else []
    return {f'k:{{"name":"{it.get("name", it.get("type"))}"}}': {".": {}} | owned(it) for it in keyed}


def stored(kind: str, metadata: Json, spec: Json, status: Json) -> Json:
    parts = {"kube-controller-manager": {"metadata": metadata, "spec": spec}, "kubelet": {"status": status}}
    entry = {"operation": "Update", "apiVersion": "v1", "time": TIME, "fieldsType": "FieldsV1"}
    managed = [entry | {"manager": manager, "fieldsV1": owned(part)} for manager, part in parts.items()]
    usual = {"uid": digest(metadata["name"])[:36], "resourceVersion": "1", "creationTimestamp": TIME}
    version = {"PodDisruptionBudget": "policy/v1", "CSINode": "storage.k8s.io/v1"}.get(kind, "v1")
    metadata = metadata | usual | {"managedFields": managed}
    return {"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec, "status": status}


def conditions(states: dict[str, bool]) -> list[Json]:
    return [{"type": name, "status": str(state), "lastTransitionTime": TIME} for name, state in states.items()]


# The kubelet reports fifty at most.
IMAGES = [
    {"names": [f"{REGISTRY}/app-{it}@sha256:{digest(str(it))}", f"{REGISTRY}/app-{it}:v1.{it}.0"], "sizeBytes": 10**8}
    for it in range(50)
]
SYSTEM = {
    "osImage": "Amazon Linux 2023.6.20241010",
    "kernelVersion": "6.1.112-122.189.amzn2023.x86_64",
    "containerRuntimeVersion": "containerd://1.7.22",
    "kubeletVersion": "v1.34.0-eks-a737599",
}


def node(number: int, ready: bool) -> Json:
    name, instance, labels = node_name(number), f"i-0{digest(str(number))[:16]}", node_labels(number)
    annotations = {"csi.volume.kubernetes.io/nodeid": f'{{"ebs.csi.aws.com":"{instance}"}}'}
    resources = {"cpu": f"{NODE_MILLICORES}m", "memory": "61Gi", "pods": "110", "ephemeral-storage": "76Gi"}
    states = dict.fromkeys(("MemoryPressure", "DiskPressure", "PIDPressure"), False) | {"Ready": ready}
    status = {
        "addresses": [{"type": "InternalIP", "address": address(number)}, {"type": "Hostname", "address": name}],
        "allocatable": resources,
        "capacity": resources,
        "conditions": [it | {"lastHeartbeatTime": TIME, "reason": "KubeletReports"} for it in conditions(states)],
        "images": IMAGES,
        "nodeInfo": SYSTEM | dict.fromkeys(("machineID", "systemUUID", "bootID"), digest(name)[:32]),
    }
    spec = {"providerID": f"aws:///{labels['topology.kubernetes.io/zone']}/{instance}"}
    return stored("Node", {"name": name, "labels": labels, "annotations": annotations}, spec, status)


def csi_node(number: int) -> Json:
    driver = {"name": "ebs.csi.aws.com", "nodeID": f"i-0{digest(str(number))[:16]}", "allocatable": {"count": 25}}
    return stored("CSINode", {"name": node_name(number)}, {"drivers": [driver]}, {})


def service(namespace: str, app: str) -> Json:
    spec = {"type": "ClusterIP", "selector": {"app": app}, "ports": [{"name": "http", "port": 80, "targetPort": 8080}]}
    return stored("Service", {"namespace": namespace, "name": app}, spec, {"loadBalancer": {}})


def pod_labels(app: str) -> dict[str, str]:
    return {"app": app, "app.kubernetes.io/name": app, "pod-template-hash": digest(app)[:10]}


def pod(namespace: str, app: str, number: int, host: str) -> Json:
    """With no `host`, one that cannot be scheduled."""
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": digest(app)[:36], "controller": True}
    metadata = {"namespace": namespace, "name": f"{app}-{number}", "labels": pod_labels(app)}
    probe = {"httpGet": {"path": "/healthz", "port": 8080, "scheme": "HTTP"}, "periodSeconds": 10, "timeoutSeconds": 1}
    container = {
        "name": "main",
        "image": f"{REGISTRY}/{app}:v1.0.0",
        "env": [{"name": f"SETTING_NUMBER_{it}", "value": f"https://{app}-{it}.internal"} for it in range(20)],
        "ports": [{"name": "http", "containerPort": 8080, "protocol": "TCP"}],
        "resources": {"requests": {"cpu": f"{POD_MILLICORES}m", "memory": "1Gi"}, "limits": {"memory": "2Gi"}},
        "volumeMounts": [{"name": "settings", "mountPath": "/etc/settings", "readOnly": True}],
    } | dict.fromkeys(("livenessProbe", "readinessProbe", "startupProbe"), probe)
    tolerated = (f"node.kubernetes.io/{it}" for it in ("not-ready", "unreachable"))
    spec = {
        "nodeName": host,
        "containers": [container],
        "volumes": [{"name": "settings", "configMap": {"name": app, "defaultMode": 420}}],
        "tolerations": [{"key": key, "operator": "Exists", "effect": "NoExecute"} for key in tolerated],
    }
    running = {"name": "main", "ready": True, "restartCount": 0, "state": {"running": {"startedAt": TIME}}}
    running |= {"image": container["image"], "imageID": digest(app), "containerID": f"containerd://{digest(host)}"}
    states = dict.fromkeys(("PodScheduled", "Initialized", "ContainersReady", "Ready"), True)
    status = {"phase": "Running", "conditions": conditions(states), "containerStatuses": [running]}
    if not host:
        unschedulable = conditions({"PodScheduled": False})[0] | {"reason": "Unschedulable"}
        status = {"phase": "Pending", "conditions": [unschedulable]}
    return stored("Pod", metadata | {"ownerReferences": [owner]}, spec, status)


def budget(namespace: str, app: str) -> Json:
    status = {"currentHealthy": 30, "desiredHealthy": 29, "disruptionsAllowed": 1, "expectedPods": 30}
    spec = {"maxUnavailable": 1, "selector": {"matchLabels": {"app": app}}}
    return stored("PodDisruptionBudget", {"namespace": namespace, "name": app}, spec, status)
