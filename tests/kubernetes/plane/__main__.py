"""Runs a control plane until standard input closes."""

import contextlib
import fcntl
import json
import signal
import sys
import tempfile
import traceback
from pathlib import Path

from .api import Json
from .commands import Commands
from .servers import Servers


def say(answer: Json) -> None:
    print(json.dumps(answer), flush=True)


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with Path(sys.argv[1]).open("w") as turn, tempfile.TemporaryDirectory(prefix="poolwright-plane-") as folder:
        # One at a time: each takes half a gigabyte, and two cores while it starts.
        fcntl.flock(turn, fcntl.LOCK_EX)
        with contextlib.closing(Servers(Path(folder))) as servers:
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
