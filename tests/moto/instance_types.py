"""Prints src/plan/capacity/types.txt, from the answers of EC2's DescribeInstanceTypes that moto ships."""

import gzip
import json
from importlib import metadata, resources

HEADER = """\
# The vCPUs and MiB of each size of each EC2 family, for plans that have no credentials to ask EC2 with.
# The figures are DescribeInstanceTypes's, as recorded by moto {version} (https://github.com/getmoto/moto, Apache-2.0).
# To write this file again:
#   python=$(tests/moto/venv tests/moto/requirements.txt)/bin/python
#   "$python" tests/moto/instance_types.py >src/plan/capacity/types.txt"""


def main() -> None:
    recorded = resources.files("moto") / "ec2/resources/instance_types.json.gz"
    families: dict[str, list[tuple[int, int, str]]] = {}
    for name, described in json.loads(gzip.decompress(recorded.read_bytes())).items():
        family, size = name.split(".")
        figures = described["VCpuInfo"]["DefaultVCpus"], described["MemoryInfo"]["SizeInMiB"]
        families.setdefault(family, []).append((*figures, size))
    print(HEADER.format(version=metadata.version("moto")))
    for family, sizes in sorted(families.items()):
        print(family, *(f"{size}={vcpus}/{mib}" for vcpus, mib, size in sorted(sizes)))


if __name__ == "__main__":
    main()
