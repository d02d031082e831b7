"""What a test can ask of the control plane."""

import json
from typing import Any

import yaml

from .api import Json, wait_for
from .crowd import Crowd
from .kubelets import Kubelets, Options
from .observer import Observer
from .servers import Servers
from .webhook import Webhook

RBAC = "rbac.authorization.k8s.io"


class Commands:
    def __init__(self, servers: Servers) -> None:
        self.servers, self.api = servers, servers.api
        self.audited = 0
        self.stand_in: Kubelets | None = None
        self.proxy: Crowd | None = None
        self.webhook = Webhook(servers)

    def admin(self) -> Json:
        return self.servers.user("admin", self.servers.tokens["admin"])

    def service_account(self, namespace: str, name: str) -> Json:
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token"
        token = self.api.send("POST", path, {"spec": {"expirationSeconds": 7200}})["status"]["token"]
        return self.servers.user(f"{namespace}.{name}", token)

    def user(self, name: str, rules: list[Json]) -> Json:
        named = {"apiVersion": f"{RBAC}/v1", "metadata": {"name": f"test-{name}"}}
        # A permission of no use, which shows when the authoriser has heard of the role.
        marker = {"nonResourceURLs": ["/granted"], "verbs": ["get"]}
        self.api.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}})
        self.api.apply(named | {"kind": "ClusterRole", "rules": [*rules, marker]})
        role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": f"test-{name}"}
        subject = {"kind": "ServiceAccount", "namespace": "default", "name": name}
        self.api.apply(named | {"kind": "ClusterRoleBinding", "roleRef": role, "subjects": [subject]})
        asked = {"path": "/granted", "verb": "get"}
        review = {"spec": {"user": f"system:serviceaccount:default:{name}", "nonResourceAttributes": asked}}
        reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        wait_for(f"the role of {name}", lambda: self.api.send("POST", reviews, review)["status"]["allowed"])
        return self.service_account("default", name)

    def get(self, path: str) -> Any:
        return self.api.get(path)

    def apply(self, manifest: Json) -> Json:
        return self.api.apply(manifest)

    def apply_yaml(self, text: str) -> list[Json]:
        return [self.api.apply(manifest) for manifest in yaml.safe_load_all(text) if manifest]

    def patch(self, path: str, patch: Json) -> Json:
        return self.api.patch(path, patch)

    def create(self, path: str, body: Json) -> Json:
        return self.api.send("POST", path, body)

    def delete(self, path: str) -> Json:
        return self.api.send("DELETE", path)

    def requests(self) -> list[Json]:
        log = self.servers.folder / "audit.log"
        # The last piece is empty, or a line that is still being written.
        lines = (log.read_bytes() if log.exists() else b"").split(b"\n")[self.audited : -1]
        self.audited += len(lines)
        events = map(json.loads, lines)
        # A watch is logged when it starts and when it ends.
        return [summary(it) for it in events if not (it["verb"] == "watch" and it["stage"] == "ResponseComplete")]

    def kubelets(self, **options: Any) -> str:
        self.stand_in = self.stand_in or Kubelets(self.api)
        return self.stand_in.configure(Options(**options))

    def withhold_credentials(self, pods: int) -> None:
        self.webhook.misses = pods

    def crowd(self, nodes: int) -> Json:
        """An administrator who sees this many more nodes, with their pods."""
        self.proxy = Crowd(self.servers, nodes)
        return self.servers.user("crowded", self.servers.tokens["admin"], self.proxy.server_port)

    def traffic(self) -> Json:
        """That administrator's requests and reply bytes since this was last asked, by verb and resource."""
        if not self.proxy:
            raise RuntimeError("no crowd was started, so nothing was counted")
        return self.proxy.take_traffic()

    def follow_workloads(self, namespace: str) -> None:
        self._observer().begin(namespace)

    def workloads(self, namespace: str) -> Json:
        return self._observer().report(namespace)

    def terminations(self) -> list[Json]:
        return list(self._observer().terminations)

    def lost_undrained(self) -> list[str]:
        return [it["instance"] for it in self.terminations() if it["pods"]]

    def _observer(self) -> Observer:
        if not self.stand_in:
            raise RuntimeError("no kubelets were started, so nothing was recorded")
        if self.stand_in.crash:
            raise RuntimeError(f"the kubelets crashed:\n{self.stand_in.crash}")
        return self.stand_in.observer


def summary(event: Json) -> Json:
    target = event.get("objectRef", {})
    return {
        "user": event["user"].get("username", ""),
        "verb": event["verb"],
        "resource": "/".join(target[part] for part in ("resource", "subresource") if part in target),
        "name": target.get("name", ""),
        "uri": event["requestURI"],
        "code": event.get("responseStatus", {}).get("code", 0),
        "body": event.get("requestObject"),
    }
