"""What the stories run: web servers that take a while to start and to stop, under no disruption budget."""

from client import PORT
from jail import IMAGE
from plane.api import Json
from volume import DRIVER

NAME = "web"
LABELS = {"app": NAME}
# The page says where the pod first ran. It serves on for a moment after SIGTERM, while the Service lets go of it.
SERVE = f"""
trap 'sleep 3; exit' TERM
mkdir -p /www
[ -e /www/index.html ] || echo -n $NODE >/www/index.html
sleep 3
httpd -p {PORT} -h /www
sleep 86400 & wait
"""


def manifest(version: str, kind: str, spec: Json) -> Json:
    return {"apiVersion": version, "kind": kind, "metadata": {"name": NAME}, "spec": spec}


def service() -> Json:
    return manifest("v1", "Service", {"selector": LABELS, "ports": [{"port": PORT}]})


def controller(kind: str, replicas: int, container: Json, pod: Json) -> Json:
    server = {
        "name": "main",
        "image": IMAGE,
        "command": ["sh", "-c", SERVE],
        "env": [{"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}],
        # Lenient, so that a busy host does not make a pod unready.
        "readinessProbe": {"httpGet": {"port": PORT}, "periodSeconds": 1, "timeoutSeconds": 10, "failureThreshold": 5},
    }
    template = {"metadata": {"labels": LABELS}, "spec": {"containers": [server | container]} | pod}
    return manifest("apps/v1", kind, {"replicas": replicas, "selector": {"matchLabels": LABELS}, "template": template})


def deployment(replicas: int) -> list[Json]:
    spread = {
        "maxSkew": 1,
        "topologyKey": "kubernetes.io/hostname",
        "whenUnsatisfiable": "ScheduleAnyway",
        "labelSelector": {"matchLabels": LABELS},
    }
    return [service(), controller("Deployment", replicas, {}, {"topologySpreadConstraints": [spread]})]


def database() -> list[Json]:
    """One pod, whose page is on the disk."""
    size, access = {"storage": "1Gi"}, {"accessModes": ["ReadWriteOnce"]}
    mount = {"volumeMounts": [{"name": "data", "mountPath": "/www"}]}
    volumes = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": NAME}}]}
    return [
        service(),
        manifest("v1", "PersistentVolume", access | {"capacity": size, "flexVolume": {"driver": DRIVER}}),
        manifest("v1", "PersistentVolumeClaim", access | {"resources": {"requests": size}, "volumeName": NAME}),
        controller("StatefulSet", 1, mount, volumes),
    ]
