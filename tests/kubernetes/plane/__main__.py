"""Runs a control plane until standard input closes."""

import contextlib
import fcntl
import json
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator
from pathlib import Path

from .api import Json
from .commands import Commands
from .servers import Servers

# Each takes half a gigabyte, and its test mostly waits.
AT_ONCE = 2


def say(answer: Json) -> None:
    print(json.dumps(answer), flush=True)


@contextlib.contextmanager
def locked(path: str, how: int) -> Iterator[None]:
    with Path(path).open("w") as file:
        fcntl.flock(file, how)
        yield


def take_place(lock: str, stack: contextlib.ExitStack) -> None:
    """Waits until fewer than AT_ONCE run. The real nodes take `lock` for themselves, and run alone."""
    stack.enter_context(locked(lock, fcntl.LOCK_SH))
    while True:
        for place in range(AT_ONCE):
            with contextlib.suppress(BlockingIOError):
                return stack.enter_context(locked(f"{lock}.{place}", fcntl.LOCK_EX | fcntl.LOCK_NB))
        time.sleep(0.2)


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    lock = sys.argv[1]
    with contextlib.ExitStack() as stack:
        take_place(lock, stack)
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="poolwright-plane-"))
        # One starts at a time: that takes two cores, and ports that are free only until they are used.
        with locked(f"{lock}.start", fcntl.LOCK_EX):
            servers = stack.enter_context(contextlib.closing(Servers(Path(folder))))
            servers.start()
        commands = Commands(servers)
        say({"ok": commands.admin()})
        for line in sys.stdin:
            request = json.loads(line)
            try:
                say({"ok": getattr(commands, request.pop("command"))(**request)})
            except Exception:
                say({"error": traceback.format_exc()})


main()
