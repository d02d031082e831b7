"""A client for the AWS fixture in `tests/moto`, whose docstring describes the protocol."""

import base64
import email
import json
import socket
import threading
from typing import Any

import yaml
from plane.api import Json


class Account:
    def __init__(self, fixture: str) -> None:
        host, port = fixture.split(":")
        self.connection = socket.create_connection((host, int(port)), timeout=120)
        self.answers = self.connection.makefile()
        self.lock = threading.Lock()

    def command(self, command: str, **arguments: Any) -> Any:
        with self.lock:
            self.connection.sendall(json.dumps({"command": command} | arguments).encode() + b"\n")
            answer = json.loads(self.answers.readline())
        if "error" in answer:
            raise RuntimeError(f"{command}: {answer['error']}")
        return answer["ok"]

    def call(self, service: str, operation: str, **params: Any) -> Json:
        return self.command("call", service=service, operation=operation, params=params)

    def kubelet_settings(self, instance: str) -> Json:
        """What nodeadm would find for kubelet in the user data of the version that the instance launched from."""
        described = self.call("ec2", "DescribeInstances", InstanceIds=[instance])["Reservations"][0]["Instances"][0]
        tags = {tag["Key"]: tag["Value"] for tag in described["Tags"]}
        template, number = tags["aws:ec2launchtemplate:id"], tags["aws:ec2launchtemplate:version"]
        versions = self.call("ec2", "DescribeLaunchTemplateVersions", LaunchTemplateId=template, Versions=[number])
        user_data = base64.b64decode(versions["LaunchTemplateVersions"][0]["LaunchTemplateData"]["UserData"])
        parts = email.message_from_bytes(user_data).walk()
        node_config = next(part for part in parts if part.get_content_type() == "application/node.eks.aws")
        return yaml.safe_load(node_config.get_payload(decode=True))["spec"].get("kubelet", {})

    def close(self) -> None:
        self.answers.close()
        self.connection.close()
