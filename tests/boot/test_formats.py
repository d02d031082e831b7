"""Each family's user data, read by the parsers of its formats."""

import subprocess
import tomllib
import unittest

import yaml
from rendered import AUTHORITY, ENDPOINT, FLAGS, POOLS, parts, shell, tool, user_data

AMAZON_LINUX = ("al2023", "al2", "plain-al2023", "plain-al2", "exports-al2")


class Formats(unittest.TestCase):
    def test_nodeadm_is_told_of_the_cluster_and_the_flags(self) -> None:
        config = yaml.safe_load(parts(user_data("al2023"))["application/node.eks.aws"])
        cluster = {"name": "prod", "apiServerEndpoint": ENDPOINT, "certificateAuthority": AUTHORITY}
        spec = {"cluster": cluster | {"cidr": "172.20.0.0/16"}, "kubelet": {"flags": FLAGS}}
        assert config == {"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": spec}

    def test_cloud_init_runs_the_script_at_every_boot(self) -> None:
        for pool in AMAZON_LINUX:
            config = yaml.safe_load(parts(user_data(pool))["text/cloud-config"])
            assert ["scripts-user", "always"] in config["cloud_final_modules"]
            assert "package-update-upgrade-install" not in config["cloud_final_modules"]

    def test_shellcheck_finds_nothing(self) -> None:
        for pool in AMAZON_LINUX:
            subprocess.run([tool("shellcheck"), "-"], input=shell(pool).encode(), check=True)

    def test_bottlerocket_waits_and_keeps_the_users_settings(self) -> None:
        own = POOLS["bottlerocket"]["bottlerocket"]["settings"]
        kubernetes = own["kubernetes"] | {
            "cluster-name": "prod",
            "api-server": ENDPOINT,
            "cluster-certificate": AUTHORITY,
            "cluster-dns-ip": "172.20.0.10",
            "node-labels": {"example.com/team": "web", "empty": ""},
            "node-taints": {"k": [":NoExecute", "v:NoSchedule"]},
        }
        expected = own | {"kubernetes": kubernetes, "autoscaling": {"should-wait": True}}
        assert tomllib.loads(user_data("bottlerocket")) == {"settings": expected}

    def test_custom_user_data_is_unchanged(self) -> None:
        assert user_data("custom") == POOLS["custom"]["userData"]
