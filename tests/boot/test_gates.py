"""The scripts, run through an instance's life. `log` lists what has happened on it."""

import json
import textwrap
import unittest

import yaml
from machine import Machine
from rendered import AUTHORITY, ENDPOINT, FLAGS, HERE, POOLS, parts, powershell, shell, tool

# What the pools' commands write, which is all but the first and last line of the second.
TEXT = "".join(POOLS["al2"]["preBootstrapCommands"][1].splitlines(keepends=True)[1:-1])

BOOTSTRAP_SH = """#!/bin/bash
echo joined >>"$LOG"
printf '%s\\n' "$@" >"$LOG.arguments"
env -0 >"$LOG.environment"
test ! -e "$LOG.refuse"
"""
BOOTSTRAP_PS1 = """[CmdletBinding()]
param($EKSClusterName, $APIServerEndpoint, $Base64ClusterCA, $DNSClusterIP, $ServiceCIDR, $KubeletExtraArgs)
Add-Content $env:LOG joined
$PSBoundParameters | ConvertTo-Json | Set-Content "$env:LOG.arguments"
[Environment]::GetEnvironmentVariables() | ConvertTo-Json | Set-Content "$env:LOG.environment"
if (Test-Path "$env:LOG.refuse") { throw 'refused' }
"""


def linux(script: str) -> Machine:
    machine = Machine(["bash"], script)
    machine.install("bootstrap.sh", BOOTSTRAP_SH)
    return machine


def windows(script: str) -> Machine:
    machine = Machine([tool("pwsh"), "-NoProfile", "-NonInteractive", "-File"], script)
    machine.install("Amazon/EKS/Start-EKSBootstrap.ps1", BOOTSTRAP_PS1)
    return machine


def warm_up(machine: Machine) -> None:
    """No token, no state, a stop in mid-wait, and each warm state at the next boot."""
    machine.metadata.gives_tokens = False
    machine.boot()
    machine.keeps_on(lambda: machine.metadata.token_requests)
    machine.metadata.gives_tokens = True
    machine.waits_in(None)
    machine.waits_in("Warmed:Stopped")
    machine.stop()
    machine.boot()
    for state in ("Warmed:Stopped", "Warmed:Hibernated", "Warmed:Running", "Warmed:Terminated", "Terminated"):
        machine.waits_in(state)


def joins_once(machine: Machine, before: list[str]) -> None:
    warm_up(machine)
    assert machine.log() == before
    assert machine.ends_in("InService") == 0, machine.read("console")
    assert machine.log() == [*before, "joined"]
    machine.boot()
    assert machine.ends_in("InService") == 0
    assert machine.log() == [*before, "joined"]


def tries_again_after_a_failure(machine: Machine) -> None:
    for fault, log in [("log.fail", ["prepared"]), ("log.refuse", ["prepared", "prepared", "joined"])]:
        cause = machine.install(fault, "")
        machine.boot()
        assert machine.ends_in("InService") != 0
        assert machine.log() == log
        cause.unlink()
    machine.boot()
    assert machine.ends_in("InService") == 0
    assert machine.log() == ["prepared", "prepared", "joined", "joined"]


class Al2023(unittest.TestCase):
    """nodeadm starts kubelet when the script ends, so ending is joining."""

    def test_the_script_ends_only_in_service(self) -> None:
        for pool, log, text in [("al2023", ["prepared"], TEXT), ("plain-al2023", [], "")]:
            with linux(shell(pool)) as machine:
                warm_up(machine)
                assert machine.ends_in("InService") == 0
                assert (machine.log(), machine.read("log.text")) == (log, text)

    def test_a_failed_command_does_not_open_the_gate(self) -> None:
        with linux(shell("al2023")) as machine:
            machine.install("log.fail", "")
            warm_up(machine)
            assert machine.ends_in("InService") != 0

    def test_a_node_that_was_in_service_comes_back_from_a_reboot(self) -> None:
        with linux(shell("al2023")) as machine:
            for state in ("InService", "Standby", "Detached"):
                machine.boot()
                assert machine.ends_in(state) == 0
            assert machine.log() == ["prepared"]


class Al2(unittest.TestCase):
    def test_bootstrap_runs_once_and_gets_values_as_written(self) -> None:
        with linux(shell("al2")) as machine:
            joins_once(machine, ["prepared"])
            assert machine.read("log.text") == TEXT
            assert machine.read("log.arguments").splitlines() == [
                "prod",
                *("--apiserver-endpoint", ENDPOINT, "--b64-cluster-ca", AUTHORITY),
                *("--dns-cluster-ip", "172.20.0.10", "--kubelet-extra-args", " ".join(FLAGS)),
            ]

    def test_a_pool_without_commands_joins(self) -> None:
        with linux(shell("plain-al2")) as machine:
            joins_once(machine, [])

    def test_what_failed_runs_again_at_the_next_boot(self) -> None:
        with linux(shell("al2")) as machine:
            tries_again_after_a_failure(machine)


class Windows(unittest.TestCase):
    def test_bootstrap_runs_once_and_gets_values_as_written(self) -> None:
        with windows(powershell("windows")) as machine:
            joins_once(machine, ["prepared"])
            assert machine.read("log.text") == TEXT
            assert json.loads(machine.read("log.arguments")) == {
                "EKSClusterName": "prod",
                "APIServerEndpoint": ENDPOINT,
                "Base64ClusterCA": AUTHORITY,
                "DNSClusterIP": "172.20.0.10",
                "ServiceCIDR": "172.20.0.0/16",
                "KubeletExtraArgs": " ".join(FLAGS),
            }

    def test_a_pool_without_commands_joins(self) -> None:
        with windows(powershell("plain-windows")) as machine:
            machine.boot()
            assert (machine.ends_in("InService"), machine.log()) == (0, ["joined"])

    def test_what_failed_runs_again_at_the_next_boot(self) -> None:
        with windows(powershell("windows")) as machine:
            tries_again_after_a_failure(machine)


class Custom(unittest.TestCase):
    def test_the_gate_in_the_manual_works(self) -> None:
        manual = (HERE / "../../docs/warm-pools.md").read_text(encoding="utf-8")
        (block,) = (block for block in manual.split("```") if block.startswith("yaml") and "userData:" in block)
        found = parts(yaml.safe_load(textwrap.dedent(block.removeprefix("yaml")))["userData"])
        assert ["scripts-user", "always"] in yaml.safe_load(found["text/cloud-config"])["cloud_final_modules"]
        with linux(found["text/x-shellscript"]) as machine:
            joins_once(machine, [])
