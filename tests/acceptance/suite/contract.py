"""The ports' contract, `src/testing/contract`: the very tests that run against moto and the simulator."""

import json
import os
import tempfile
from functools import partial
from pathlib import Path

from .account import SuiteError
from .base import INSTANCE_TYPES
from .checks import Bench, Check, DoesNotHoldError
from .programs import Programs

MODULE = "aws::tests::contract::"


def checks(programs: Programs) -> list[Check]:
    with tempfile.TemporaryDirectory() as folder:
        lines = programs.run([programs.contract_tests, "--list", MODULE], Path(folder), None).stdout.splitlines()
    names = [line.removeprefix(MODULE).removesuffix(": test") for line in lines if line.startswith(MODULE)]
    if not names:
        raise SuiteError(f"{programs.contract_tests} has no tests in {MODULE}; leave out --contract-tests")
    return [Check(f"contract/{name}", "", partial(behaviour, name)) for name in names]


def behaviour(name: str, bench: Bench) -> None:
    account, base = bench.account, bench.base
    seed = {
        "account": account.id,
        "region": account.region,
        "prefix": f"{bench.name}-",
        "subnets": base.subnets,
        "security_group": base.security_group,
        "image": base.image,
        "instance_types": INSTANCE_TYPES,
        "cluster": base.cluster,
        "notification_target": base.topic,
        "notification_role": base.topic_role,
        "lag_seconds": account.pace.lag,
        "quiet_seconds": account.pace.quiet,
    }
    with tempfile.TemporaryDirectory() as folder:
        ran = bench.programs.run(
            [bench.programs.contract_tests, "--exact", MODULE + name, "--nocapture"],
            Path(folder),
            account.session.get_credentials(),
            POOLWRIGHT_ACCEPTANCE_HANDOVER=json.dumps([os.getpid(), seed]),
        )
    if " 1 passed;" in ran.stdout:
        return
    said = "\n".join(line for line in ran.stderr.splitlines() if line and "RUST_BACKTRACE" not in line)
    never_heard = any(f"kind: {kind}" in said for kind in ("Credentials", "Throttled", "Unavailable"))
    if " 1 failed;" in ran.stdout and not never_heard:
        raise DoesNotHoldError(said)
    raise SuiteError(said or f"the test ended with {ran.returncode} and no verdict")
