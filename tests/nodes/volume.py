"""The disk behind the FlexVolume driver `disk`."""

import os
import shutil
from pathlib import Path

from jail import HERE, USER

DRIVER = "poolwright/disk"


class Disk:
    def __init__(self, folder: Path) -> None:
        """`folder` is where the controller manager runs, which looks for drivers in `flex`."""
        self.drivers, self.state = folder / "flex", folder / "disk"
        driver = self.drivers / DRIVER.replace("/", "~") / "disk"
        driver.parent.mkdir(parents=True)
        shutil.copyfile(HERE / "disk", driver)
        driver.chmod(0o755)
        (self.state / "data").mkdir(parents=True)
        os.chown(self.state / "data", USER, USER)
        (self.state / "attached-to").touch()

    def attached_to(self) -> str:
        """A node's name, or nothing."""
        return (self.state / "attached-to").read_text().strip()
