"""A loopback proxy that adds a round trip to each AWS call, and can answer from what it has heard before."""

import asyncio
import contextlib
import re
import threading
from urllib.parse import urlsplit

ROUND_TRIP = 0.05

# The request line, the operation's header in the JSON protocols, and the body.
Question = tuple[bytes, bytes, bytes]


def header(head: bytes, name: bytes) -> bytes:
    found = re.search(rb"^" + name + rb": *(.*?)\r$", head, re.IGNORECASE | re.MULTILINE)
    return found[1] if found else b""


async def message(stream: asyncio.StreamReader) -> tuple[bytes, bytes]:
    head = await stream.readuntil(b"\r\n\r\n")
    return head, await stream.readexactly(int(header(head, b"content-length") or 0))


class Latency:
    def __init__(self, upstream: str) -> None:
        self.upstream = urlsplit(upstream)
        self.replaying = False
        self.calls = 0
        self.forwarded = 0
        self.answers: dict[Question, bytes] = {}
        loop = asyncio.new_event_loop()
        server = loop.run_until_complete(asyncio.start_server(self.serve, "127.0.0.1", 0))
        self.endpoint = "http://{}:{}".format(*server.sockets[0].getsockname())
        threading.Thread(target=loop.run_forever, daemon=True).start()

    def reset(self, replaying: bool) -> None:
        self.replaying, self.calls, self.forwarded = replaying, 0, 0

    async def serve(self, requests: asyncio.StreamReader, replies: asyncio.StreamWriter) -> None:
        with contextlib.closing(replies), contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                head, body = await message(requests)
                self.calls += 1
                question = head.partition(b"\r\n")[0], header(head, b"x-amz-target"), body
                await asyncio.sleep(ROUND_TRIP)
                if not (self.replaying and question in self.answers):
                    self.answers[question] = await self.forward(head + body)
                replies.write(self.answers[question])
                await replies.drain()

    async def forward(self, request: bytes) -> bytes:
        self.forwarded += 1
        replies, requests = await asyncio.open_connection(self.upstream.hostname, self.upstream.port)
        with contextlib.closing(requests):
            requests.write(request)
            return b"".join(await message(replies))
