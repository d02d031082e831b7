#!/usr/bin/env python3
"""Tries each input limit from both sides, and the costly shapes within the limits. Linux only.

Every case runs under a cap on memory and on time. The exit code is 1 if one hits a cap or gives the wrong answer.
A saved plan and an event are read beside a moto on loopback.
"""

import argparse
import json
import multiprocessing
import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from harness import Account, environment, fixture

MIB = 1 << 20
MEMORY_CAP = 2048 * MIB

FILE = 16 * MIB
TEXT = 64 << 10
POOLS = 5000
HEAD = "clusterName: prod\nregion: us-west-2\nsubnets: [{name: a, id: subnet-0000000a}]\n"
EKSCTL = "kind: ClusterConfig\nmetadata: {name: prod, region: us-west-2%s}\n"
RICH = (
    "instanceType: m6i.large, autoScalingGroup: {minSize: 1, maxSize: 9}, nodeLabels: {team: web, tier: front}, "
    "taints: [{key: web, effect: NoSchedule}], instanceTags: {CostCenter: '42'}, rollout: {fallbackPools: [p0]}, "
    "iam: {policy: {statements: [{actions: [s3:GetObject], resources: ['arn:aws:s3:::assets/*']}]}}"
)
NO_CLUSTER = {
    "current-context": "none",
    "contexts": [{"name": "none", "context": {"cluster": "none"}}],
    "clusters": [{"name": "none", "cluster": {"server": "http://127.0.0.1:1"}}],
}

# Each command, with the file that a case writes for it.
VALIDATE = ("cluster.yaml", "validate")
LOCK = ("cluster.lock.yaml", "validate")
BASE = ("0.yaml", "validate")
POLICY = ("policy.yaml", "validate --policy policy.yaml")
IMPORT = ("old.yaml", "import old.yaml -f new.yaml")
PLAN = ("cluster.yaml", "plan --against cluster.yaml")
SAVED = ("plan.json", "apply --skip-rollout --plan plan.json")
EVENT = ("event.json", "github")


@dataclass
class Case:
    name: str
    command: tuple[str, str]
    text: Callable[[], str]
    exit_code: int
    words: str
    config: Callable[[], str] = lambda: pools()
    # How many files, each with the case's text, lie between the config and its base.
    between: int = 0


def each(template: str, count: int, separator: str = ", ") -> str:
    """`template` so many times, with a serial number for each `#`."""
    return separator.join(template.replace("#", str(number)) for number in range(count))


def pools(count: int = 1, settings: str = "", defaults: str = "", head: str = HEAD) -> str:
    listed = each(f"  - {{name: p#, {settings}}}\n", count, "")
    return f"{head}worker:\n  defaults: {{{defaults}}}\n  nodePools:\n{listed}"


def padded(text: str, size: int, filler: str = "\n") -> str:
    return text + filler * (size - len(text))


def subnets(count: int) -> str:
    return f"clusterName: prod\nregion: us-west-2\nsubnets: [{each('{name: s#, id: subnet-#}', count)}]\n"


def thousands(count: int, item: str = "a") -> str:
    """A list of so many thousand items, in few bytes."""
    return f"[&k [{each(item, 999)}], {each('*k', count - 1)}]"


def server(size: int) -> str:
    authority = padded("LS0tLS1CRUdJTiAg", size, "A")
    keys = f"endpoint: 'https://a', serviceCIDR: 10.0.0.0/16, certificateAuthority: {authority}"
    return f"{HEAD}kubernetesVersion: '1.34'\napiServer: {{{keys}}}\n"


def lock(count: int, pool: str = "p#") -> str:
    entry = f"- {{pool: {pool}, settings: {{region: r, family: f, arch: a, variant: v}}, name: n, id: ami-1}}\n"
    return f"formatVersion: 1\nimages:\n{each(entry, count, '')}"


def each_pool(rule: str) -> str:
    return f"properties: {{worker: {{properties: {{nodePools: {{items: {rule}}}}}}}}}"


def groups(count: int, tags: str = "") -> str:
    listed = each("- {name: p#, subnets: [subnet-1]}\n", count, "")
    return f"{EKSCTL % f', tags: {{{tags}}}'}nodeGroups:\n{listed}"


def saved(size: int) -> str:
    field = {"path": "maxSize", "before": 1, "after": 2, "replacesNodes": False}
    change = {"phase": "groups", "pool": "a", "action": "update", "kind": "role", "name": "a", "origin": "edited"}
    change_text = json.dumps(change | {"fields": [field] * 10})
    summary = {"create": 0, "update": 0, "delete": 0, "nodesReplaced": 0}
    plan = {"formatVersion": 1, "cluster": "other", "region": "r", "account": "a", "summary": summary, "changes": []}
    changes = each(change_text, size // (len(change_text) + 2) - 1)
    return padded(json.dumps(plan).replace("[]", f"[{changes}]"), size)


def event(size: int) -> str:
    commit = json.dumps({"id": "a" * 40, "added": ["a/b"] * 10})
    return f'{{"commits": [{each(commit, size // (len(commit) + 2))}]}}'


def both_sides(
    name: str, command: tuple[str, str], limit: int, text: Callable[[int], str], under: tuple[int, str], over: str
) -> Iterator[Case]:
    yield Case(f"{name}: {limit}", command, lambda: text(limit), *under)
    yield Case(f"{name}: {limit + 1}", command, lambda: text(limit + 1), 1, over)


def stated_limits() -> Iterator[Case]:
    valid, wrote = (0, "is valid"), (0, "Wrote")
    extras: list[tuple[str, int, Callable[[int], str], str]] = [
        ("levels", 64, lambda n: f"x-a: {'[' * (n - 1)}{']' * (n - 1)}\n", "64 levels"),
        ("keys in a map", 2000, lambda n: f"x-a: {{{each('k#: v', n)}}}\n", "2000 keys"),
        ("bytes in a key", 1024, lambda n: f"? {padded('x-', n, 'k')}\n: v\n", "1024 bytes"),
        ("thousands of values", 2999, lambda n: f"x-a: {thousands(n)}\n", "3000000 keys and values"),
        ("MiB through aliases", 127, lambda n: f"x-a: [&a {'a' * MIB}, {each('*a', n - 1)}]\n", "128 MiB"),
    ]
    for kind, command, sample, answer in [
        ("config", VALIDATE, pools(), valid),
        ("lock", LOCK, lock(1), valid),
        ("policy", POLICY, "type: object\n", valid),
        ("import", IMPORT, groups(1), wrote),
    ]:
        yield from both_sides(f"{kind} bytes", command, FILE, lambda n, it=sample: padded(it, n), answer, "16 MiB")
        for name, limit, extra, over in extras:
            yield from both_sides(
                f"{kind} {name}", command, limit, lambda n, it=sample, extra=extra: it + extra(n), answer, over
            )
    for name, limit, text, over in [
        ("pools", POOLS, lambda n: pools(n, RICH), "5000 pools"),
        ("subnets", 1000, lambda n: pools(head=subnets(n)), "1000 subnets"),
        ("pools in 1000 subnets", 2980, lambda n: pools(n, head=subnets(1000)), "3000000 keys and values"),
        ("discover entries", 1000, lambda n: f"{HEAD}discover: [{each('{name: g#}', n)}]", "1000 discover"),
        ("bytes in a value", TEXT, lambda n: pools(1, f"keyName: {'k' * n}"), "64 KiB"),
    ]:
        yield from both_sides(f"config {name}", VALIDATE, limit, text, valid, over)
    wrong = (1, "has 499 errors")
    yield from both_sides("errors of form", VALIDATE, 499, lambda n: pools(n, "efa: x"), wrong, "stopped after 500")
    yield from both_sides("import pools", IMPORT, POOLS, groups, wrote, "5000 pools")
    yield from both_sides("saved plan bytes", SAVED, 128 * MIB, saved, (1, "not for cluster prod"), "128 MiB")
    yield Case("event of 25 MB, GitHub's most", EVENT, lambda: event(25_000_000), 0, "to create")


def nasty_shapes() -> Iterator[Case]:
    doubling = "x-0: &a0 x\n" + "".join(f"x-{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
    zones = each("{start: '1:00', end: '2:00', timeZone: Zone#}", 80)
    patterns = each("{project: shop, match: 'mig:max=1,namePrefix=((a{999}){999}){999}'}", 1000)
    settings = "kubelet: {config: {a: %s}}"
    for name, text, exit_code, words in [
        ("aliases of aliases", lambda: doubling, 1, "3000000 keys and values"),
        ("open brackets", lambda: "[" * FILE, 1, "64 levels"),
        ("one line of comment", lambda: padded(pools(), FILE, "#"), 0, "is valid"),
        ("one line of values", lambda: f"{pools()}x-a: [{'a,' * 2_999_000}]", 0, "is valid"),
        ("one line of too many values", lambda: f"[{'a,' * (FILE // 2 - 1)}]", 1, "3000000 keys and values"),
        ("one line of errors", lambda: pools(1, f"taints: [{'a,' * 2_999_000}]"), 1, "stopped after"),
        ("one line of duplicates", lambda: f"{{{'a: b,' * 1_499_000}}}", 1, "stopped after"),
        ("a million anchors", lambda: f"{pools()}x-a: [{each('&a# a', 1_000_000)}]", 0, "is valid"),
        ("merges", lambda: f"{pools()}x-a: {{<<: [&a {{{each('k#: v', 2000)}}}, {each('*a', 740)}]}}", 0, "is valid"),
        ("free-form values", lambda: pools(1, settings % thousands(2990)), 1, "EC2 takes"),
        ("free-form maps", lambda: pools(1, settings % thousands(990, "{a: b}")), 1, "EC2 takes"),
        ("a million bad flags", lambda: pools(1, f"kubelet: {{flags: [{'a,' * 2_999_000}]}}"), 1, "stopped after"),
        ("labels in defaults", lambda: pools(POOLS, "", f"nodeLabels: {{{each('k#: v', 290)}}}"), 0, "5000 pools"),
        ("bad labels in defaults", lambda: pools(POOLS, "", f"nodeLabels: {{{each('_#: v', 290)}}}"), 1, "label key"),
        ("unknown keys in defaults", lambda: pools(POOLS, "", each("k#: v", 290)), 1, "unknown key"),
        ("scripts in defaults", lambda: pools(POOLS, "", f"preBootstrapCommands: [{'a' * 26_000}]"), 1, "EC2 takes"),
        ("time zones in defaults", lambda: pools(POOLS, "", f"rollout: {{windows: [{zones}]}}"), 1, "not a time zone"),
        ("unknown fallback pools", lambda: pools(POOLS, "rollout: {fallbackPools: [q#]}"), 1, "no pool named"),
        ("a warning a pool", lambda: pools(POOLS, "capacityRebalance: true"), 0, "5000 warnings"),
        (
            "a million warnings",
            lambda: pools(1, f"autoScalingGroup: {{suspendedProcesses: [{'Launch,' * 1_000_000}]}}"),
            0,
            "only the first",
        ),
        ("a long name for each pool", lambda: pools(POOLS, head=HEAD.replace("prod", "p" * TEXT)), 1, "clusterName"),
        ("a long certificate for each pool", lambda: pools(POOLS, head=server(26_000)), 1, "EC2 takes"),
        ("a huge certificate for each pool", lambda: pools(POOLS, head=server(8 * MIB)), 1, "128 MiB"),
        ("costly patterns", lambda: f"{HEAD}discover: [{patterns}]", 1, "not a valid pattern"),
    ]:
        yield Case(f"config {name}", VALIDATE, text, exit_code, words)
    yield Case("lock of stale entries", LOCK, lambda: lock(150_000), 0, "only the first")
    yield Case("lock of one pool", LOCK, lambda: lock(150_000, "p"), 1, "two entries")
    yield Case("policy that refers to itself", POLICY, lambda: "$ref: '#'", 0, "is valid")
    for name, rule, words in [
        ("one", "{required: [keyName]}", "is required"),
        ("each of a hundred", f"{{required: [{each('k#', 100)}]}}", "stopped after"),
    ]:
        yield Case(f"policy {name} broken", POLICY, lambda it=rule: each_pool(it), 1, words, lambda: pools(POOLS))
    yield Case("import tags for each pool", IMPORT, lambda: groups(POOLS, each("k#: v", 290)), 3, "To fill in")
    yield Case("import too many tags for each pool", IMPORT, lambda: groups(POOLS, each("k#: v", 2000)), 1, "3000000")
    yield Case("import a huge tag for each pool", IMPORT, lambda: groups(POOLS, f"k: {'v' * 8 * MIB}"), 1, "128 MiB")
    unknown = f"a: &a {{{each('k#: v', 2000)}}}\nb: {{{each('k#: *a', 740)}}}\n"
    yield Case("import a million unknown keys", IMPORT, lambda: groups(1) + unknown, 0, "not carried over")
    yield Case("saved plan of other JSON", SAVED, lambda: f'{{"a": [{"0," * 60 * MIB}0]}}', 1, "not a saved plan")


def chains() -> Iterator[Case]:
    child = "extends: 0.yaml\n"

    def case(name: str, base: Callable[[], str], code: int, words: str, own: str = "", between: int = 0) -> Case:
        return Case(f"extends {name}", BASE, base, code, words, lambda: child + own, between)

    def listing(template: str, count: int) -> str:
        return f"worker: {{nodePools: [{each(template, count)}]}}\n"

    yield case("bases: 16", pools, 0, "is valid", between=15)
    yield case("bases: 17", pools, 1, "16 bases", between=16)
    yield case("bytes in all", lambda: padded(pools(), FILE - len(child)), 0, "is valid")
    yield case("a byte too many", lambda: padded(pools(), FILE - len(child) + 1), 1, "16 MiB")
    yield case("values in all", lambda: f"{pools()}x-a: {thousands(1400)}\n", 0, "is valid", between=1)
    yield case("too many values", lambda: f"{pools()}x-a: {thousands(2900)}\n", 1, "3000000 keys", between=15)
    yield case("every pool in every file", lambda: pools(POOLS, "count: 2"), 0, "5000 pools", between=15)
    yield case("a pool too many", lambda: pools(POOLS), 1, "5000 pools", listing("{name: other}", 1))
    yield case("new pools beside old ones", lambda: pools(2500), 0, "5000 pools", listing("{name: new#}", 2500))
    for count, code, words in [(1000, 0, "4000 pools"), (1001, 1, "1000 paths")]:
        yield case(
            f"drops: {count}", lambda: pools(POOLS), code, words, f"drop: [{each('worker.nodePools.p#', count)}]"
        )
    yield case("drops of nothing", lambda: pools(POOLS), 1, "to drop", f"drop: [{each('worker.nodePools.q#', 1000)}]")


def growth() -> Iterator[Case]:
    for count in (100, 1000):
        yield Case(f"validate {count} pools", VALIDATE, lambda n=count: pools(n, RICH), 0, f"{count} pools")
        yield Case(f"offline plan of {count} pools", PLAN, lambda n=count: pools(n, RICH), 0, "nothing to change")


def write(case: Case, folder: Path) -> None:
    (folder / "cluster.yaml").write_text(case.config())
    (folder / "kubeconfig").write_text(json.dumps(NO_CLUSTER))
    if case.command != BASE:
        (folder / case.command[0]).write_text(case.text())
        return
    for number in range(case.between + 1):
        link = f"extends: {number + 1}.yaml\n" if number < case.between else ""
        (folder / f"{number}.yaml").write_text(link + case.text())


def cap(seconds: int) -> None:
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds + 1))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # For a run that waits. It is generous, so that a busy machine fails no case.
    signal.alarm(5 * seconds)


def run(binary: Path, case: Case, folder: Path, endpoint: str, cpu_seconds: int) -> bool:
    # In another process, since a child's peak memory starts from its parent's.
    writer = multiprocessing.get_context("fork").Process(target=write, args=(case, folder))
    writer.start()
    writer.join()
    if writer.exitcode != 0:
        sys.exit(f"could not write the case {case.name}")
    variables = environment(folder, endpoint) | {
        "KUBECONFIG": "kubeconfig",
        "GITHUB_API_URL": endpoint,
        "GITHUB_EVENT_NAME": "workflow_dispatch",
        "GITHUB_EVENT_PATH": EVENT[0],
        "GITHUB_REPOSITORY": "acme/infra",
        "INPUT_BRANCH": "main",
        "INPUT_SKIP_ROLLOUT": "true",
    }
    with (folder / "output").open("w+", errors="replace") as output:
        start = time.monotonic()
        process = subprocess.Popen(
            [binary, *case.command[1].split()],
            cwd=folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            preexec_fn=lambda: cap(cpu_seconds),
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.monotonic() - start, os.waitstatus_to_exitcode(status)
        output.seek(0)
        first = output.readline(1000)
        output.seek(0)
        answer = next((line for line in iter(lambda: output.readline(4096), "") if case.words in line), None)
    if process.returncode < 0:
        verdict, answer = "CAP", f"{signal.Signals(-process.returncode).name} {first}"
    else:
        verdict = "ok" if answer and process.returncode == case.exit_code else "WRONG"
    figures = f"{seconds:7.3f} {usage.ru_utime + usage.ru_stime:7.3f} {usage.ru_maxrss >> 10:5} {process.returncode:4}"
    print(f"{verdict:5} {case.name:42} {figures}  {(answer or first).strip()[:100]}", flush=True)
    return verdict == "ok"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("words", nargs="*", default=[""], help="run only the cases with one of these in their names")
    parser.add_argument("--seconds", type=int, default=20, help="of CPU for a case; a debug build needs about 200")
    options = parser.parse_intermixed_args()
    cases = [*growth(), *stated_limits(), *nasty_shapes(), *chains()]
    cases = [case for case in cases if any(words in case.name for words in options.words)]
    if not cases:
        sys.exit("no case has those words in its name")
    with ExitStack() as stack:
        needs_aws = [case for case in cases if case.command in (SAVED, EVENT)]
        moto = Account(stack, fixture(stack, "moto"), pools()).endpoint if needs_aws else ""
        print(f"{'':48} {'wall s':>7} {'CPU s':>7} {'MiB':>5} exit")
        failures = 0
        for case in cases:
            endpoint = moto if case in needs_aws else "http://127.0.0.1:1"
            with tempfile.TemporaryDirectory() as folder:
                failures += not run(options.binary.resolve(), case, Path(folder), endpoint, options.seconds)
    print(f"{len(cases) - failures} of {len(cases)} within {MEMORY_CAP // MIB} MiB and {options.seconds} s of CPU")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
