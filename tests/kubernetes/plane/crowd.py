"""A proxy that makes the cluster seem large, and counts what passes through it.

It adds made-up nodes, pods, budgets, Services and CSINodes to every list whose selectors match them, after the real
ones and within its `limit`, and their status reports to every watch of nodes. The servers behind it never hear of them.
"""

import contextlib
import functools
import http.client
import itertools
import json
import re
import ssl
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlencode, urlsplit

from . import extras
from .api import Json
from .servers import Servers

PATH = re.compile(r"/(?:api|apis/[^/]+)/[^/]+/(?:namespaces/(?P<namespace>[^/]+)/)?(?P<resource>[^/]+)(?P<rest>/.+)?")
TOKEN = "crowd"
# How often a kubelet reports a status that has not changed.
REPORT_SECONDS = 300


class Extra(NamedTuple):
    """What selectors see of an object, which is made only when it is sent."""

    labels: dict[str, str]
    fields: dict[str, str]
    make: Callable[..., Json]
    arguments: tuple[Any, ...]


def requirement(term: str) -> Callable[[dict[str, str]], bool]:
    if parts := re.fullmatch(r"(!?)([\w./-]+)", term):
        key, wanted = parts[2], not parts[1]
        return lambda values: (key in values) == wanted
    if parts := re.fullmatch(r"([\w./-]+)(=|!=| in | notin )\(?([^)]*)\)?", term):
        key, wanted, among = parts[1], parts[2] in ("=", " in "), set(parts[3].split(","))
        return lambda values: (values.get(key) in among) == wanted
    raise ValueError(f"the selector {term} is not understood")


def selector(text: str) -> Callable[[dict[str, str]], bool]:
    tests = [requirement(term.strip()) for term in re.findall(r"[^,(]+(?:\([^)]*\))?", text)]
    return lambda values: all(test(values) for test in tests)


def population(nodes: int) -> dict[str, list[Extra]]:
    """For each node an application of 30 pods and a Service, in one of 100 namespaces; one in five has a budget, and
    two in five a pod that is Pending. One node in a thousand is not Ready."""
    made: dict[str, list[Extra]] = {"nodes": [], "pods": [], "poddisruptionbudgets": [], "services": [], "csinodes": []}
    for number in range(nodes):
        named = {"metadata.name": extras.node_name(number)}
        made["nodes"].append(Extra(extras.node_labels(number), named, extras.node, (number, number % 1000 != 999)))
        made["csinodes"].append(Extra({}, named, extras.csi_node, (number,)))
        namespace, app = f"team-{number % 100}", f"app-{number}"
        labels, placed = extras.pod_labels(app), {"metadata.namespace": namespace}
        hosts = [extras.node_name((number + it) % nodes) for it in range(extras.PODS_A_NODE)]
        for index, host in enumerate(hosts + [""] * (number % 5 < 2)):
            fields = placed | {"spec.nodeName": host, "status.phase": "Running" if host else "Pending"}
            made["pods"].append(Extra(labels, fields, extras.pod, (namespace, app, index, host)))
        made["services"].append(Extra({}, placed, extras.service, (namespace, app)))
        if number % 5 == 0:
            made["poddisruptionbudgets"].append(Extra({}, placed, extras.budget, (namespace, app)))
    return made


class Crowd(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, servers: Servers, nodes: int) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        secure = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        secure.load_cert_chain(servers.folder / "server.crt", servers.folder / "server.key")
        self.socket = secure.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.real_port, self.trust = servers.port, ssl.create_default_context(cafile=servers.folder / "ca.crt")
        self.extras = population(nodes)
        self.on_node: dict[str, list[Extra]] = {}
        for pod in self.extras["pods"]:
            self.on_node.setdefault(pod.fields["spec.nodeName"], []).append(pod)
        self.matching = functools.cache(self.search)
        self.lock = threading.Lock()
        self.traffic: dict[str, Counter[str]] = {}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def search(self, resource: str, labels: str, fields: str) -> list[Extra]:
        host = re.search(r"spec\.nodeName=([^,]*)", fields)
        candidates = self.on_node.get(host[1], []) if host else self.extras.get(resource, [])
        by_labels, by_fields = selector(labels), selector(fields)
        return [it for it in candidates if by_labels(it.labels) and by_fields(it.fields)]

    def count(self, call: str, **amounts: int) -> None:
        with self.lock:
            self.traffic.setdefault(call, Counter()).update(amounts)

    def take_traffic(self) -> Json:
        with self.lock:
            traffic, self.traffic = self.traffic, {}
        return traffic


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Crowd

    def handle(self) -> None:
        self.real = http.client.HTTPSConnection("127.0.0.1", self.server.real_port, context=self.server.trust)
        # A client may leave in the middle of a watch.
        with contextlib.closing(self.real), contextlib.suppress(OSError):
            super().handle()

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        query, target = dict(parse_qsl(url.query)), PATH.fullmatch(url.path)
        lists = self.command == "GET" and target and not target["rest"]
        verb = ("watch" if "watch" in query else "list") if lists else self.command.lower()
        self.call = f"{verb} {target['resource'] if target else url.path}"
        self.server.count(self.call, requests=1, bytes=0)
        if not lists:
            reply = self.forward(self.path)
            self.answer(reply.status, reply.read())
            return
        within = f"metadata.namespace={target['namespace']}," if target["namespace"] else ""
        selectors = query.get("labelSelector", ""), within + query.get("fieldSelector", "")
        matches = self.server.matching(target["resource"], *selectors)
        if verb == "watch":
            self.watch(query, matches)
        else:
            self.answer(*self.page(url.path, query, matches))

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def forward(self, path: str) -> http.client.HTTPResponse:
        self.real.request(self.command, path, self.rfile.read(int(self.headers["Content-Length"] or 0)), self.headers)
        return self.real.getresponse()

    def answer(self, status: int, body: bytes) -> None:
        self.server.count(self.call, bytes=len(body))
        self.send_response_only(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def page(self, path: str, query: dict[str, str], matches: list[Extra]) -> tuple[int, bytes]:
        ours = query.pop("continue").split(":") if query.get("continue", "").startswith(TOKEN) else None
        reply = self.forward(f"{path}?{urlencode(query)}")
        page = json.loads(body := reply.read())
        if reply.status != 200 or (page["metadata"].get("continue") and not ours):
            return reply.status, body
        # Past the real objects, the server's reply lends only its frame.
        start, version = (int(ours[1]), ours[2]) if ours else (0, page["metadata"]["resourceVersion"])
        items = [] if ours else page["items"] or []
        end = start + int(query["limit"]) - len(items) if "limit" in query else len(matches)
        items += [it.make(*it.arguments) for it in matches[start:end]]
        more = {"continue": f"{TOKEN}:{end}:{version}"} if end < len(matches) else {}
        return 200, encode(page | {"items": items, "metadata": {"resourceVersion": version} | more})

    def watch(self, query: dict[str, str], matches: list[Extra]) -> None:
        reply, self.close_connection = self.forward(self.path), True
        self.send_response_only(reply.status)
        self.send_header("Connection", "close")
        self.end_headers()
        lock, ended, version = threading.Lock(), threading.Event(), query.get("resourceVersion")

        def send(line: bytes) -> None:
            self.wfile.write(line)
            self.server.count(self.call, bytes=len(line))

        def report() -> None:
            with contextlib.suppress(OSError, ValueError):
                for node in reports(matches, ended):
                    with lock:
                        # The client goes on from the last version that it saw, which the server has to know.
                        node["metadata"]["resourceVersion"] = version
                        send(encode({"type": "MODIFIED", "object": node}))

        threading.Thread(target=report, daemon=True).start()
        try:
            for line in reply:
                with lock:
                    version = json.loads(line).get("object", {}).get("metadata", {}).get("resourceVersion", version)
                    send(line)
        finally:
            with lock:
                ended.set()

    def log_message(self, *_: Any) -> None:
        pass


def reports(nodes: list[Extra], ended: threading.Event) -> Iterator[Json]:
    due = time.monotonic()
    for node in itertools.cycle(nodes):
        due += REPORT_SECONDS / len(nodes)
        if ended.wait(due - time.monotonic()):
            return
        yield node.make(*node.arguments)


def encode(value: Json) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode() + b"\n"
