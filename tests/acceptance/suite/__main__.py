"""The command line, and the order of a run."""

import argparse
import os
import re
import signal
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from botocore.exceptions import BotoCoreError, ClientError

from . import base, contract, policies, replies, sizes, standby
from .account import Account, SuiteError, say
from .checks import Bench, Check, Result, Verdict, carry_out, report
from .programs import Programs
from .sweep import EVERYTHING, sweep

FAILED, REFUSED, LEFT_BEHIND = 1, 2, 3
ERRORS = (SuiteError, BotoCoreError, ClientError, OSError)


def like(pattern: str, description: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise argparse.ArgumentTypeError(f"{text!r} is not {description}")
        return text

    return parse


def program(text: str) -> Path:
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"there is no file {text}")
    return Path(text).resolve()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "tests/acceptance/run",
        description="Tries what poolwright infers about AWS in a sandbox account. See docs/acceptance.md.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("account", type=like(r"\d{12}", "an account id of 12 digits"), help="credentials for any other are refused")
    add("--region", required=True, type=like(r"[a-z]+(-[a-z]+)+-\d+", "a region, such as us-west-2"))
    add("--yes", action="store_true", help="do not ask; needed where there is no terminal")
    add("--clean-up", action="store_true", help="remove what earlier runs left, and do nothing else")
    add("--only", action="append", metavar="NAME", help="only the checks whose names begin so; repeatable")
    add("--jobs", type=int, choices=range(1, 9), default=3, metavar="N", help="checks at once, up to 8 (default: 3)")
    add("--poolwright", type=program, metavar="FILE", help="the binary to try (default: built by cargo)")
    add("--contract-tests", type=program, metavar="FILE", help="the unit tests' binary (default: built by cargo)")
    return parser.parse_args()


def choose(programs: Programs, only: list[str]) -> list[Check]:
    """Builds what the chosen checks need, so that a failed build has cost nothing."""
    known = [*standby.CHECKS, *sizes.CHECKS, *replies.CHECKS, *policies.CHECKS]
    if any("contract/".startswith(name) or name.startswith("contract/") for name in only):
        known += contract.checks(programs)
    for name in only:
        if not any(check.name.startswith(name) for check in known):
            names = "".join(f"\n  {check.name}" for check in known)
            raise SuiteError(f"no check begins with {name!r}; --only takes contract, or the start of one of:{names}")
    chosen = [check for check in known if check.name.startswith(tuple(only))]
    if any(check in policies.CHECKS for check in chosen):
        say(f"The binary under test is {programs.poolwright}")
    return chosen


def ask() -> None:
    if not sys.stdin.isatty():
        raise SuiteError("there is no terminal to ask on; pass --yes")
    say("Type yes to go on:")
    if sys.stdin.readline().strip() != "yes":
        raise SuiteError("declined")


def stop_on_signals(account: Account) -> None:
    def stop(*_: object) -> None:
        account.stopping.set()
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        # Not `say`, whose buffer may be in use by the code that the signal interrupted.
        os.write(sys.stderr.fileno(), b"Stopping, and cleaning up. Another signal ends the run with no clean-up.\n")

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)


def run_checks(account: Account, programs: Programs, checks: list[Check], jobs: int) -> list[Result]:
    try:
        account.pause(0)
        shared = base.build(account)
    except ERRORS as error:
        say(f"The set-up failed: {error}")
        return [Result(check, Verdict.UNSETTLED, "The set-up failed.") for check in checks]
    benches = [Bench(account, shared, programs, f"{account.run}-c{number}") for number in range(len(checks))]
    with ThreadPoolExecutor(jobs) as threads:
        return list(threads.map(carry_out, checks, benches))


def clean_up(account: Account) -> bool:
    """Whether nothing is left. Otherwise it prints what is."""
    try:
        left = sweep(account, account.is_ours, EVERYTHING)
    except ERRORS as error:
        left = {"everything": str(error)}
    for name, reason in left.items():
        print(f"LEFT BEHIND   {name}: {reason}")
    if left:
        print(
            f"It may cost money until you run: tests/acceptance/run {account.id} --region {account.region} --clean-up"
        )
    return not left


def main() -> int:
    arguments = parse_arguments()
    checks: list[Check] = []
    try:
        account = Account(arguments.account, arguments.region)
        account.verify()
        programs = Programs(account, arguments.poolwright, arguments.contract_tests)
        if not arguments.clean_up:
            checks = choose(programs, arguments.only or [""])
            say(base.announcement(account, len(checks), arguments.jobs))
            if not arguments.yes:
                ask()
        programs.wait_for_earlier_runs()
    except (*ERRORS, KeyboardInterrupt) as error:
        say(f"error: {str(error) or 'interrupted'}\nNothing was written.")
        return REFUSED

    stop_on_signals(account)
    if not clean_up(account):
        return LEFT_BEHIND
    results: list[Result] = []
    is_clean = True
    if checks:
        try:
            results = run_checks(account, programs, checks, arguments.jobs)
            where = f"the stand-in at {account.endpoint}, not AWS" if account.is_stand_in else account.endpoint or "AWS"
            print(f"Account {account.id}, {account.region}, on {where}:\n\n{report(results)}")
        finally:
            is_clean = clean_up(account)
    if not is_clean:
        return LEFT_BEHIND
    print("Nothing is left in the account.")
    return FAILED if any(result.verdict in (Verdict.BROKEN, Verdict.UNSETTLED) for result in results) else 0


sys.exit(main())
