"""The user data under test, what cluster.yaml says of it, and the programs that read it."""

import email
import os
import shutil
from pathlib import Path

import yaml

HERE = Path(__file__).parent
CONFIG = yaml.safe_load((HERE / "cluster.yaml").read_text(encoding="utf-8"))
POOLS = {pool["name"]: pool for pool in CONFIG["worker"]["nodePools"]}
ENDPOINT = CONFIG["apiServer"]["endpoint"]
AUTHORITY = CONFIG["apiServer"]["certificateAuthority"]
FLAGS = [
    "--node-labels=empty=,example.com/team=web",
    "--register-with-taints=k=:NoExecute,k=v:NoSchedule",
    *POOLS["al2"]["kubelet"]["flags"],
]


def user_data(pool: str) -> str:
    return (Path(os.environ["USER_DATA"]) / pool).read_bytes().decode()


def parts(document: str) -> dict[str, str]:
    """The bodies of a MIME document, by content type."""
    message = email.message_from_string(document)
    assert not any(part.defects for part in message.walk())
    found = {part.get_content_type(): part.get_payload(decode=True).decode() for part in message.get_payload()}
    assert len(found) == len(message.get_payload())
    return found


def shell(pool: str) -> str:
    return parts(user_data(pool))["text/x-shellscript"]


def powershell(pool: str) -> str:
    """Up to the first closing tag, as the launch agent reads it."""
    script, rest = user_data(pool).removeprefix("<powershell>").split("</powershell>", 1)
    assert "<" not in script
    assert rest.strip() == "<persist>true</persist>"
    return script


def tool(name: str) -> str:
    path = shutil.which(name, path=os.environ["TOOLS"] or None)
    if not path:
        raise FileNotFoundError(f"there is no {name}")
    return path
