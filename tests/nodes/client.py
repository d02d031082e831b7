"""A user of a Service. It asks each ready endpoint for a page, over and over, and counts those that answer."""

import http.client
import threading
from concurrent.futures import ThreadPoolExecutor

from plane.api import Api

PORT = 8080


def serving(api: Api, service: str) -> list[str]:
    """The page of each pod that the Service would send a request to, and that answers."""
    path = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices"
    slices = api.get(f"{path}?labelSelector=kubernetes.io/service-name={service}")["items"]
    endpoints = (endpoint for it in slices for endpoint in it["endpoints"] or [])
    addresses = {endpoint["addresses"][0] for endpoint in endpoints if endpoint["conditions"]["ready"]}
    return [page for page in map(fetch, addresses) if page]


def fetch(address: str) -> str | None:
    connection = http.client.HTTPConnection(address, PORT, timeout=5)
    try:
        connection.request("GET", "/")
        reply = connection.getresponse()
        return reply.read().decode() if reply.status == 200 else None
    except (OSError, http.client.HTTPException):
        return None
    finally:
        connection.close()


class Client:
    """Polls for the length of a `with` block."""

    def __init__(self, api: Api, service: str) -> None:
        self.api, self.service = api, service
        # How many pods answered at each moment.
        self.counts: list[int] = []
        self.done = threading.Event()
        self.thread = ThreadPoolExecutor(max_workers=1)

    def __enter__(self) -> "Client":
        self.polling = self.thread.submit(self.poll)
        return self

    def __exit__(self, *_: object) -> None:
        self.done.set()
        self.thread.shutdown()
        self.polling.result()

    def poll(self) -> None:
        while not self.done.wait(0.1):
            self.counts.append(len(serving(self.api, self.service)))

    @property
    def lowest(self) -> int:
        return min(self.counts)

    @property
    def moments_with_none(self) -> int:
        return self.counts.count(0)

    def __str__(self) -> str:
        return f"at least {self.lowest} serving; none at {self.moments_with_none} of {len(self.counts)} moments"
