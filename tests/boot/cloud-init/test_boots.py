"""An instance's life under real cloud-init."""

import json
import unittest

from instance import KUBELET_CONFIG, Instance, kubelet_config, user_data

PREPARED = ["prepared", "cleaned"]
JOINED = ["bootstrap http://user:sécret@proxy.invalid", "kubelet"]


def reserves(instance: Instance, memory: str) -> None:
    found = json.loads(instance.read(KUBELET_CONFIG[instance.family]))
    assert found == kubelet_config(memory), (found, instance.read("console"))


class Boots(unittest.TestCase):
    def test_al2_joins_once_at_a_later_boot_with_its_exports_and_no_upgrade(self) -> None:
        with Instance("al2", user_data("al2")) as instance:
            instance.warm_up()
            assert instance.events() == PREPARED
            for _ in range(2):
                instance.boot_in_service()
                assert instance.events() == PREPARED + JOINED
            assert set(instance.read("var/log/asked").split()) == {"proxy="}
            assert "Could not find module" not in instance.read("console")
            reserves(instance, "1465Mi")

    def test_al2023_starts_kubelet_only_in_service_with_no_upgrade(self) -> None:
        with Instance("al2023", user_data("al2023")) as instance:
            instance.warm_up()
            assert instance.events() == PREPARED
            asked = instance.read("var/log/asked")
            instance.boot_in_service()
            assert instance.read("var/log/asked") != asked, "the script did not run again"
            assert instance.events() == [*PREPARED, "kubelet"]
            assert instance.read("etc/deferred") == "written"
            assert "Could not find module" not in instance.read("console")
            reserves(instance, "1465Mi")

            # The reservation is never lowered, and is raised to half of the memory at most.
            for mib, image, expected in [(65536, "2829Mi", "2829Mi"), (900, "299Mi", "450Mi"), (400, "299Mi", "299Mi")]:
                instance.write("meminfo", f"MemTotal: {mib * 1024} kB\n")
                instance.write(KUBELET_CONFIG["al2023"], json.dumps(kubelet_config(image)))
                instance.run("systemctl daemon-reload; systemctl start kubelet")
                reserves(instance, expected)

    def test_this_image_would_show_an_upgrade_and_a_script_that_ran_only_once(self) -> None:
        text = user_data("al2").replace("[scripts-user, always]", "package-update-upgrade-install\n  - scripts-user")
        with Instance("al2", text) as instance:
            instance.warm_up()
            instance.boot_in_service()
            assert set(instance.events()) == {"packages", *PREPARED}
