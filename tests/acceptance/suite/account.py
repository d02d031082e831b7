"""One region of the sandbox account: its clients, the names that are ours in it, and its pace."""

import hashlib
import os
import re
import secrets
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import urlsplit

import boto3
from botocore.config import Config
from botocore.exceptions import ClientError

Json = dict[str, Any]
T = TypeVar("T")

SERVICES = ("autoscaling", "ec2", "eks", "iam", "sns", "ssm", "sts")
DENIED = ("AccessDenied", "AccessDeniedException", "AuthorizationError", "UnauthorizedOperation")


class SuiteError(Exception):
    """The suite cannot go on with something. It says nothing of an inference."""


@dataclass(frozen=True)
class Pace:
    """In seconds."""

    poll: float
    # For a write to show in reads.
    lag: int
    # For a group to act. It is longer than the minute that the product allows for a launch to begin.
    quiet: int
    # For any one thing to happen.
    deadline: int


AWS = Pace(poll=5, lag=10, quiet=75, deadline=30 * 60)
# The fixture acts before it answers.
STAND_IN = Pace(poll=0.1, lag=0, quiet=0, deadline=120)


def say(text: str) -> None:
    sys.stderr.write(f"{text}\n")


def code_of(error: ClientError) -> str:
    return error.response["Error"].get("Code", "")


class Clients:
    def __init__(self, session: boto3.Session, endpoint: str | None) -> None:
        # A profile's own endpoints are ignored, since the programs that we start would not follow them.
        config = Config(
            retries={"mode": "standard", "total_max_attempts": 8},
            connect_timeout=10,
            ignore_configured_endpoint_urls=True,
        )
        self.session = session
        self.autoscaling, self.ec2, self.eks, self.iam, self.sns, self.ssm, self.sts = (
            session.client(service, endpoint_url=endpoint, config=config) for service in SERVICES
        )


def listed(client: Any, operation: str, path: str, **params: Any) -> list[Any]:
    """What the JMESPath `path` finds in every page."""
    return [it for it in client.get_paginator(operation).paginate(**params).search(path) if it is not None]


class Account(Clients):
    def __init__(self, account_id: str, region: str) -> None:
        self.id, self.region = account_id, region
        self.endpoint = os.environ.get("AWS_ENDPOINT_URL") or None
        self.is_stand_in = urlsplit(self.endpoint or "").hostname in ("127.0.0.1", "::1", "localhost")
        self.pace = STAND_IN if self.is_stand_in else AWS
        self.stopping = threading.Event()
        # The digest keeps us from names that people chose, and from the roles of a run in another region.
        self.family = "poolwright-acceptance-" + hashlib.sha256(f"{account_id} {region}".encode()).hexdigest()[:6]
        # AWS may still show a name that an earlier run has deleted, so none is used twice.
        self.run = self.family + secrets.token_hex(2)
        super().__init__(boto3.Session(region_name=region), self.endpoint)

    def verify(self) -> None:
        caller = self.sts.get_caller_identity()
        if caller["Account"] != self.id:
            raise SuiteError(
                f"the credentials are for account {caller['Account']}, not {self.id}; set AWS_PROFILE to the sandbox's"
            )
        if not caller["Arn"].startswith("arn:aws:"):
            raise SuiteError(f"{caller['Arn']} is outside the partition aws, the only one that the suite knows")

    def is_ours(self, name: str) -> bool:
        """Whether some run in this account and region gave that name."""
        return re.fullmatch(rf"{self.family}[0-9a-f]{{4}}(-.+)?", name) is not None

    def pause(self, seconds: float) -> None:
        if self.stopping.wait(seconds):
            raise SuiteError("interrupted")

    def within(self, seconds: float, look: Callable[[], T]) -> T:
        """The first true value of `look`, or its last one when the time is up."""
        end = time.monotonic() + seconds
        while not (seen := look()) and time.monotonic() < end:
            self.pause(self.pace.poll)
        return seen

    def wait_for(self, what: str, look: Callable[[], T | None]) -> T:
        if seen := self.within(self.pace.deadline, look):
            return seen
        raise SuiteError(f"waited {self.pace.deadline} s for {what}")

    def once_known(self, call: Callable[[], T], *unknown: str) -> T:
        """Repeats a call whose error holds one of the texts `unknown`, as AWS has yet to learn of something new."""
        end = time.monotonic() + 12 * self.pace.lag
        while True:
            try:
                return call()
            except ClientError as error:
                if time.monotonic() >= end or not any(text.lower() in str(error).lower() for text in unknown):
                    raise
            self.pause(self.pace.poll)
