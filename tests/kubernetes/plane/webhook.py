"""Stands in for EKS's pod identity webhook, for pods of the service account kube-system/cluster-autoscaler.

It cannot see AWS, so it takes an association to exist for a pod that was made to use one.
"""

import base64
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .api import Json
from .servers import Servers

NAMESPACE, NAME = "kube-system", "cluster-autoscaler"


class Webhook(ThreadingHTTPServer):
    def __init__(self, servers: Servers) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.api = servers.api
        # How many more pods it lets through unchanged, as before an association has spread.
        self.misses = 0
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(servers.folder / "server.crt", servers.folder / "server.key")
        self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, daemon=True).start()
        authority = base64.b64encode((servers.folder / "ca.crt").read_bytes()).decode()
        webhook = {
            "name": "iam-for-pods.amazonaws.com",
            "admissionReviewVersions": ["v1"],
            "clientConfig": {"url": f"https://127.0.0.1:{self.server_port}/mutate", "caBundle": authority},
            "failurePolicy": "Ignore",
            "sideEffects": "None",
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": NAMESPACE}},
            "matchConditions": [{"name": "account", "expression": f"object.spec.serviceAccountName == '{NAME}'"}],
        }
        kind = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration"}
        self.api.apply(kind | {"metadata": {"name": "pod-identity-webhook"}, "webhooks": [webhook]})

    def variables(self, pod: Json) -> dict[str, str]:
        if self.misses:
            self.misses -= 1
            return {}
        if pod["metadata"].get("annotations", {}).get("poolwright/identity", "").startswith("PodIdentity"):
            return {"AWS_CONTAINER_CREDENTIALS_FULL_URI": "http://127.0.0.1:1/v1/credentials"}
        account = self.api.get(f"/api/v1/namespaces/{NAMESPACE}/serviceaccounts/{NAME}")
        role = account and account["metadata"].get("annotations", {}).get("eks.amazonaws.com/role-arn")
        return {"AWS_ROLE_ARN": role} if role else {}


class Handler(BaseHTTPRequestHandler):
    server: Webhook

    def do_POST(self) -> None:
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        added = [{"name": name, "value": value} for name, value in self.server.variables(request["object"]).items()]
        patch = [
            {"op": "add", "path": f"/spec/containers/{place}/env", "value": container.get("env", []) + added}
            for place, container in enumerate(request["object"]["spec"]["containers"])
        ]
        encoded = base64.b64encode(json.dumps(patch).encode()).decode()
        response = {"uid": request["uid"], "allowed": True, "patchType": "JSONPatch", "patch": encoded}
        body = json.dumps(review | {"response": response}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass
