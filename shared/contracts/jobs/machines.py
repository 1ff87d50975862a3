"""The kind of machine that played some episodes. Another kind may give other bits."""

import hashlib
import json
from dataclasses import dataclass, field

OWN_CPU = "cpu"
"""The device of networks that ran on the same kind of CPU as their environment."""
UNKNOWN_DEVICE = "unknown"
"""The device of a bus on which no policy worker has listened yet."""
DEVICE_SEPARATOR = " + "


@dataclass(frozen=True)
class Machine:
    cpu: str
    """The model of the CPU that stepped the environment, and its vector instructions."""
    device: str | None
    """Where the networks ran, or None if none played.

    It is `OWN_CPU`, or `TYPE: DESCRIPTION`, as in `cuda: NVIDIA H100, torch 2.8.0`. A bus that has
    several kinds of policy worker has them all, joined by `DEVICE_SEPARATOR`.
    """
    versions: dict[str, str] = field(hash=False)
    """The versions of Python and of the installed libraries whose arithmetic can matter."""

    @property
    def host_key(self) -> str:
        """A digest of all but the device."""
        text = json.dumps([self.cpu, self.versions], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    @property
    def key(self) -> str:
        """What is equal for machines of one kind."""
        return f"{self.host_key} {self.device}"

    @property
    def devices(self) -> list[str]:
        return self.device.split(DEVICE_SEPARATOR) if self.device else []

    @property
    def device_types(self) -> set[str]:
        """Such as `cpu` and `cuda`."""
        return {device.partition(":")[0] for device in self.devices}
