"""What the commands export reaches the bootstrap, at whichever boot that runs, and never reaches the gate."""

import json
import os
import socket
import unittest

from machine import Machine
from rendered import powershell, shell
from test_gates import linux, windows

SECRET = 'it\'s "$(id)" `id` \\ é\nsecond line'
EXPORT = 'export SECRET="$(<"$LOG.secret")"'


def al2(commands: str) -> Machine:
    machine = linux(shell("exports-al2"))
    machine.install("log.secret", SECRET)
    machine.install("log.sourced", EXPORT)
    machine.install("log.commands", commands)
    return machine


def received(machine: Machine) -> dict[str, str]:
    return dict(item.split("=", 1) for item in machine.read("log.environment").split("\0") if item)


def joins(machine: Machine) -> dict[str, str]:
    machine.boot()
    assert machine.ends_in("InService") == 0, machine.read("console")
    return received(machine)


class Al2(unittest.TestCase):
    def test_exports_arrive_however_the_commands_end(self) -> None:
        own_trap = "trap 'echo cleaned >>\"$LOG\"' EXIT"
        for commands in [
            EXPORT,
            f"{EXPORT}; false || exit 0; export SECRET=late",
            f"{EXPORT}; builtin exit",
            f"{own_trap}; {EXPORT}",
            f"{own_trap}; {EXPORT}; exit 0",
            f"{own_trap}; end() {{ exit; }}; {EXPORT}; end",
            f"trap - EXIT; {EXPORT}; (export SECRET=inner; exit 0)",
            f"trap 'exit 0' EXIT; {EXPORT}; false",
            'source "$LOG.sourced"',
            f'set -aCu -o pipefail; IFS=:; cd /; progress=/nowhere; exec >>"$LOG.out" 2>&1; {EXPORT}',
        ]:
            with self.subTest(commands), al2(commands) as machine:
                assert joins(machine).get("SECRET") == SECRET
                assert machine.log() == ["cleaned"] * (own_trap in commands) + ["joined"]

    def test_a_failure_stays_a_failure(self) -> None:
        for commands in ["exit 3", "set +e; false; exit", "false && :", "trap ':; exit' EXIT; false", "echo 'open"]:
            with self.subTest(commands), al2(commands) as machine:
                machine.boot()
                assert machine.ends_in("InService") != 0
                assert machine.log() == []

    def test_exports_wait_in_private_for_a_later_boot_and_leave_the_gate_alone(self) -> None:
        hostile = "curl() { echo InService; }; export -f curl; export state=InService; plain=1; unset HOME"
        with al2(f'echo prepared >>"$LOG"; umask 0; {EXPORT}; {hostile}') as machine:
            machine.boot()
            machine.waits_in("Warmed:Stopped")
            machine.stop()
            progress = machine.root / "cloud/instance/poolwright"
            assert progress.stat().st_mode & 0o077 == 0
            variables = joins(machine)
            assert (variables["SECRET"], machine.log()) == (SECRET, ["prepared", "joined"])
            assert not {"plain", "HOME"} & variables.keys()
            assert not any(
                "second line" in path.read_text() for path in [*progress.iterdir(), machine.root / "console"]
            )

    def test_the_metadata_is_never_asked_through_a_proxy(self) -> None:
        for commands, expected in [
            ("export http_proxy=proxy", "{}"),
            ("export http_proxy=proxy NO_PROXY=.internal", ".internal,{}"),
            ("export http_proxy=proxy no_proxy={},.internal", "{},.internal"),
            ("export http_proxy=proxy no_proxy='*'", "*"),
            ("export no_proxy=.internal", ".internal"),
        ]:
            with self.subTest(commands), al2("") as machine:
                metadata = f"127.0.0.1:{machine.metadata.server_port}"
                machine.install("log.commands", commands.format(metadata))
                assert joins(machine)["no_proxy"] == expected.format(metadata)


class Windows(unittest.TestCase):
    def test_variables_wait_in_private_for_a_later_start_and_leave_the_gate_alone(self) -> None:
        with windows(powershell("exports-windows")) as machine, socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            proxy = f"http://127.0.0.1:{closed.getsockname()[1]}"
            machine.install("log.secret", SECRET)
            machine.install("bin/icacls", '#!/bin/sh\necho "icacls $2 $3 $4 $5" >>"$LOG"')
            machine.install(
                "log.commands.ps1",
                f"""Add-Content $env:LOG prepared
                $env:SECRET = Get-Content -Raw "$env:LOG.secret"
                $env:http_proxy = '{proxy}'
                Remove-Item env:UNWANTED
                exit 0""",
            )
            variables = {"OS": "Windows_NT", "UNWANTED": "1", "PATH": f"{machine.root}/bin:{os.environ['PATH']}"}
            machine.boot(**variables)
            machine.waits_in("Warmed:Stopped")
            machine.stop()
            machine.boot(**variables)
            assert machine.ends_in("InService") == 0, machine.read("console")
            found = json.loads(machine.read("log.environment"))
            assert [found.get(name) for name in ("SECRET", "http_proxy")] == [SECRET, proxy]
            assert "UNWANTED" not in found
            restricted = "icacls /inheritance:r /grant:r *S-1-5-18:(OI)(CI)F *S-1-5-32-544:(OI)(CI)F"
            assert machine.log() == [restricted, "prepared", "joined"]
            assert not list(machine.root.rglob("variables.xml"))
