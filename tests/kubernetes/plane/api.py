"""A small client for the API server."""

import contextlib
import http.client
import json
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

Json = dict[str, Any]


class RefusedError(Exception):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(f"{code}: {message}")
        self.code = code


class Api:
    def __init__(self, port: int, authority: Path, token: str) -> None:
        self.port, self.context = port, ssl.create_default_context(cafile=authority)
        self.connection = http.client.HTTPSConnection("127.0.0.1", port, timeout=60, context=self.context)
        self.token = token
        self.lock = threading.Lock()

    def send(self, method: str, path: str, body: Json | None = None, media: str = "json") -> Any:
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": f"application/{media}"}
        with self.lock:
            try:
                self.connection.request(method, path, body and json.dumps(body).encode(), headers)
                reply = self.connection.getresponse()
                text = reply.read().decode()
            except (OSError, http.client.HTTPException):
                # So that the next request opens a new one.
                self.connection.close()
                raise
        if reply.status >= 300:
            raise RefusedError(reply.status, f"{method} {path}: {text}")
        return json.loads(text) if text.startswith("{") else text

    def get(self, path: str) -> Any:
        """`None` if there is no such object."""
        try:
            return self.send("GET", path)
        except RefusedError as error:
            if error.code != 404:
                raise
            return None

    def patch(self, path: str, patch: Json) -> Json:
        return self.send("PATCH", path, patch, "merge-patch+json")

    def watch(self, path: str, since: str) -> Iterator[Json]:
        """Each change after that resource version, until the server ends the watch."""
        connection = http.client.HTTPSConnection("127.0.0.1", self.port, context=self.context)
        with contextlib.closing(connection):
            query = f"{path}?watch=true&timeoutSeconds=86400&resourceVersion={since}"
            connection.request("GET", query, headers={"Authorization": f"Bearer {self.token}"})
            yield from map(json.loads, connection.getresponse())

    def apply(self, manifest: Json) -> Json:
        version, meta = manifest["apiVersion"], manifest["metadata"]
        base = f"/apis/{version}" if "/" in version else f"/api/{version}"
        resources = self.send("GET", base)["resources"]
        resource = next(it for it in resources if it["kind"] == manifest["kind"] and "/" not in it["name"])
        scope = f"/namespaces/{meta.get('namespace', 'default')}" if resource["namespaced"] else ""
        path = f"{base}{scope}/{resource['name']}/{meta['name']}"
        applied = self.send("PATCH", f"{path}?fieldManager=test&force=true", manifest, "apply-patch+yaml")
        if manifest["kind"] == "Namespace":
            self.await_namespace(meta["name"])
        return applied

    def await_namespace(self, name: str) -> None:
        """No pod is admitted before its namespace has the default service account."""
        wait_for(f"a service account in {name}", lambda: self.get(f"/api/v1/namespaces/{name}/serviceaccounts/default"))


@contextlib.contextmanager
def overtaken() -> Iterator[None]:
    """Lets it pass that somebody else changed or removed the object first."""
    try:
        yield
    except RefusedError as error:
        if error.code not in (404, 409):
            raise


def wait_for(what: str, done: Callable[[], object]) -> None:
    deadline = time.monotonic() + 180
    while not done():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.1)
