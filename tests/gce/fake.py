"""Managed instance groups and a token endpoint, on a loopback port.

Each line of input is a JSON object with any of `groups` (to add), `faults` (to add) and `kubelets` (where to report
instances). It is answered by a line with the `address`, the `calls`, the `breaches` of Google's document and the `vms`.

A group has a `scope`, its `vms` as template names by VM name, and any fields of an InstanceGroupManager. A fault meets
the next call of its `method`: `status` refuses it, after carrying it out if `late`; `reply` is merged into the answer;
`stockout` leaves the new VM uncreated; `skipped` is an operation that does nothing. The status 0 drops the connection,
and 401 ends the token for good. Every list has one item a page, and no operation is done at first.
"""

import json
import re
import socket
import sys
import threading
import traceback
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from contract import Json, check, method_of, require

PROJECT = "https://www.googleapis.com/compute/v1/projects/shop"
TEMPLATES = f"{PROJECT}/global/instanceTemplates"
TOKEN = "dummy-access-token"
ZONES = ["europe-west1-b", "europe-west1-c"]
DROPPED = 0
REASONS = {
    DROPPED: "",
    401: "authError",
    403: "forbidden",
    404: "notFound",
    429: "rateLimitExceeded",
    503: "backendError",
}


def refusal(status: int) -> tuple[int, Json]:
    return status, {"error": {"code": status, "message": "the fake refuses", "errors": [{"reason": REASONS[status]}]}}


def page(items: list[Any], query: dict[str, str]) -> tuple[list[Any], Json]:
    at = int(query.get("pageToken", 0))
    return items[at : at + 1], {"nextPageToken": str(at + 1)} if at + 1 < len(items) else {}


class Compute:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.groups: dict[str, Json] = {}
        self.vms: dict[str, Json] = {}
        self.operations: dict[str, Json] = {}
        self.faults: list[Json] = []
        self.calls: list[Json] = []
        self.breaches: list[str] = []
        self.kubelets: Any = None
        self.created = 0
        self.ended_tokens = 0

    def command(self, command: Json) -> Json:
        for group in command.get("groups", []):
            vms = group.pop("vms")
            self.groups[group["name"]] = group
            for name, template in vms.items():
                self.create(group, name, template, "2020-01-01T00:00:00.000-08:00")
        self.faults += command.get("faults", [])
        if "kubelets" in command:
            host, port = command["kubelets"].split(":")
            self.kubelets = socket.create_connection((host, int(port))).makefile("rw")
            self.report()
        return {"calls": self.calls, "breaches": self.breaches, "vms": self.vms}

    def create(self, group: Json, name: str, template: str, at: str) -> None:
        require(re.fullmatch("[a-z]([-a-z0-9]{0,61}[a-z0-9])?", name) and name not in self.vms, f"the name {name}")
        self.created += 1
        kind, place = group["scope"].split("/")
        zone = place if kind == "zones" else ZONES[self.created % 2]
        self.vms[name] = {"group": group["name"], "zone": zone, "template": template, "at": at}
        self.vms[name]["ip"] = f"10.0.0.{self.created}"

    def report(self) -> None:
        running = [
            {"id": name, "state": "InService", "image": vm["template"], "type": "e2-medium", "tags": {}}
            | {"ip": vm["ip"], "zone": vm["zone"], "provider_id": f"gce://shop/{vm['zone']}/{name}"}
            for name, vm in self.vms.items()
            if "stockout" not in vm
        ]
        for line in ["", json.dumps(running)] if self.kubelets else []:
            print(line, file=self.kubelets, flush=True)
            self.kubelets.readline()

    def members(self, group: Json) -> list[str]:
        return [name for name, vm in self.vms.items() if vm["group"] == group["name"]]

    def manager(self, group: Json) -> Json:
        usual = {"baseInstanceName": group["name"], "instanceTemplate": f"{TEMPLATES}/new"}
        usual |= {"targetSize": len(self.members(group)), "listManagedInstancesResults": "PAGINATED"}
        if group["scope"].startswith("regions/"):
            usual["distributionPolicy"] = {"zones": [{"zone": f"{PROJECT}/zones/{zone}"} for zone in ZONES]}
        return usual | {key: it for key, it in group.items() if key != "scope"}

    def managed(self, name: str) -> Json:
        vm = self.vms[name]
        known = {"name": name, "instance": f"{PROJECT}/zones/{vm['zone']}/instances/{name}"}
        known["version"] = {"instanceTemplate": f"{TEMPLATES}/{vm['template']}"}
        if "stockout" in vm:
            error = {"code": "ZONE_RESOURCE_POOL_EXHAUSTED", "message": "The zone has no such machine"}
            return known | {"currentAction": "CREATING", "lastAttempt": {"errors": {"errors": [error]}}}
        return known | {"currentAction": "NONE", "instanceStatus": "RUNNING"}

    def change(self, group: Json, method: str, request: str, body: Json, fault: Json) -> Json:
        require(uuid.UUID(request).version == 4, f"the request id {request}")
        name = f"operation-{request}"
        if name not in self.operations:
            self.operations[name] = {"name": name, "status": "DONE"}
            for it in [] if "skipped" in fault else body["instances"]:
                if method == "createInstances":
                    self.create(group, it["name"], "new", "2100-01-01T00:00:00.000-08:00")
                    self.vms[it["name"]] |= {key: True for key in fault if key == "stockout"}
                else:
                    vm = it.rpartition("/")[2]
                    require(vm in self.members(group) and it == self.managed(vm)["instance"], f"the VM {it}")
                    del self.vms[vm]
            self.report()
        return {"name": name, "status": "PENDING"}

    def answer(self, parts: list[str], query: dict[str, str], body: Json, fault: Json) -> Json | None:
        match parts:
            case ["shop", "aggregated", "instanceGroupManagers"]:
                groups, rest = page(list(self.groups.values()), query)
                items = {it["scope"]: {"instanceGroupManagers": [self.manager(it)]} for it in groups}
                return rest | {"items": items | {"zones/us-east1-b": {"warning": {"code": "NO_RESULTS_ON_PAGE"}}}}
            case ["shop", "global", "instanceTemplates", name]:
                disk = {"boot": True, "initializeParams": {"sourceImage": f"projects/shop/global/images/{name}-image"}}
                return {"properties": {"machineType": "e2-medium", "disks": [disk]}}
            case ["shop", "zones", zone, "instances", name] if self.vms.get(name, {}).get("zone") == zone:
                vm = self.vms[name]
                return {"creationTimestamp": vm["at"], "networkInterfaces": [{"networkIP": vm["ip"]}]}
            case ["shop", _, _, "operations", name]:
                return self.operations.get(name)
            case ["shop", kind, place, "instanceGroupManagers", name, *method] if name in self.groups:
                group = self.groups[name]
                require(group["scope"] == f"{kind}/{place}", f"{name} is not in {place}")
                if not method:
                    return self.manager(group)
                if method == ["listManagedInstances"]:
                    names, rest = page(self.members(group), query)
                    return rest | ({"managedInstances": [self.managed(it) for it in names]} if names else {})
                require(method[0] in ("createInstances", "deleteInstances"), f"{method[0]} is never to be called")
                return self.change(group, method[0], query["requestId"], body, fault)
        return None

    def serve(self, verb: str, target: str, authorization: str | None, text: bytes) -> tuple[int, Json]:
        url, token = urlsplit(target), f"{TOKEN}-{self.ended_tokens}"
        if url.path == "/token":
            if b"revoked" in text:
                return 400, {"error": "invalid_grant", "error_description": text.decode()}
            return 200, {"access_token": token, "token_type": "Bearer", "expires_in": 3600}
        require((authorization or "").startswith(f"Bearer {TOKEN}-"), "a request has no token")
        if authorization != f"Bearer {token}":
            return refusal(401)
        query, body = dict(parse_qsl(url.query)), json.loads(text or "{}")
        method = method_of(verb, url.path, query)
        check(body, method.get("request", {"type": "object"}), "request")
        self.calls.append({"method": method["id"], "body": body})
        fault = next((it for it in self.faults if method["id"].endswith(it["method"])), {})
        if fault:
            self.faults.remove(fault)
            self.ended_tokens += fault.get("status") == 401
        if "status" in fault and "late" not in fault:
            return refusal(fault["status"])
        reply = self.answer(url.path.split("/")[4:], query, body, fault)
        if reply is None or "status" in fault:
            return refusal(fault.get("status", 404))
        reply = reply | fault.get("reply", {})
        check(reply, method["response"], "reply")
        return 200, reply


COMPUTE = Compute()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        text = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with COMPUTE.lock:
            try:
                require(self.command == "GET" or "Content-Length" in self.headers, "a POST has no length")
                status, reply = COMPUTE.serve(self.command, self.path, self.headers["Authorization"], text)
            except Exception:
                COMPUTE.breaches.append(traceback.format_exc())
                status, reply = 403, {"error": {"message": COMPUTE.breaches[-1]}}
        if status == DROPPED:
            return
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def do_POST(self) -> None:
        self.do_GET()

    def log_message(self, *_: Any) -> None:
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 64


def main() -> None:
    server = Server(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    for line in sys.stdin:
        with COMPUTE.lock:
            state = COMPUTE.command(json.loads(line)) | {"address": f"http://127.0.0.1:{server.server_port}"}
            print(json.dumps(state), flush=True)


if __name__ == "__main__":
    main()
