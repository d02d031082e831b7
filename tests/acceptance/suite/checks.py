"""Checks, their verdicts, and the report."""

import enum
import textwrap
import traceback
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from botocore.exceptions import BotoCoreError, ClientError

from .account import Account, SuiteError, say
from .base import Base
from .programs import Programs
from .sweep import RUNNING, sweep


class Verdict(enum.Enum):
    HELD = "held"
    # The product copes with more than one answer, and this is the one that AWS gave.
    ANSWERED = "answered"
    BROKEN = "DID NOT HOLD"
    UNSETTLED = "NOT SETTLED"


class DoesNotHoldError(Exception):
    """AWS did otherwise than the product expects."""


def expect(what: str, seen: object, wanted: object) -> None:
    if seen != wanted:
        raise DoesNotHoldError(f"{what}: expected {wanted!r}, and saw {seen!r}")


@dataclass(frozen=True)
class Bench:
    """What one check works with."""

    account: Account
    base: Base
    programs: Programs
    # Its name for whatever it creates, or the beginning of that name.
    name: str


@dataclass(frozen=True)
class Check:
    name: str
    claim: str
    # Returns AWS's answer, if the product copes with more than one.
    run: Callable[[Bench], str | None]


def checks_of(part: str, *functions: Callable[[Bench], str | None]) -> list[Check]:
    """Each function's docstring is its claim or its question."""
    return [Check(f"{part}/{it.__name__}", " ".join((it.__doc__ or "").split()), it) for it in functions]


@dataclass(frozen=True)
class Result:
    check: Check
    verdict: Verdict
    detail: str = ""

    def __str__(self) -> str:
        lines = [f"{self.verdict.value:13} {self.check.name}", self.check.claim, self.detail]
        return "\n".join([lines[0], *(textwrap.indent(it, " " * 16) for it in lines[1:] if it)])


def judge(check: Check, bench: Bench) -> Result:
    try:
        bench.account.pause(0)
        say(f"Checking {check.name}")
        answer = check.run(bench)
    except DoesNotHoldError as error:
        return Result(check, Verdict.BROKEN, str(error))
    except (SuiteError, BotoCoreError, ClientError) as error:
        return Result(check, Verdict.UNSETTLED, str(error))
    except Exception:
        return Result(check, Verdict.UNSETTLED, traceback.format_exc())
    return Result(check, Verdict.ANSWERED, f"Answer: {answer}.") if answer else Result(check, Verdict.HELD)


def carry_out(check: Check, bench: Bench) -> Result:
    result = judge(check, bench)
    if not bench.account.stopping.is_set():
        say(f"{check.name}: {result.verdict.value}")
        try:
            sweep(bench.account, lambda name: f"{name}-".startswith(f"{bench.name}-"), RUNNING, aloud=False)
        except (SuiteError, BotoCoreError, ClientError) as error:
            say(f"The instances of {check.name} wait for the last clean-up: {error}")
    return result


def report(results: list[Result]) -> str:
    counts = Counter(result.verdict for result in results)
    summary = ", ".join(f"{counts[verdict]} {verdict.value.lower()}" for verdict in Verdict)
    return "\n".join([*map(str, results), "", f"{summary}."])
