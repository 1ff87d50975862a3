"""The kind of machine that played some episodes. Another kind may give other bits."""

import hashlib
import json
from dataclasses import dataclass, field

OWN_CPU = "cpu"
"""The device of networks that ran on the same kind of CPU as their environment."""
UNKNOWN_DEVICE = "unknown"
"""The device of a bus on which no policy worker has listened yet."""


@dataclass(frozen=True)
class Machine:
    cpu: str
    """The model of the CPU that stepped the environment, and its vector instructions."""
    device: str | None
    """Where the networks ran, or None if none played.

    It is `OWN_CPU`, or `TYPE: DESCRIPTION`, as in `cuda: NVIDIA H100, torch 2.8.0`.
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
    def device_type(self) -> str | None:
        """Such as `cpu` or `cuda`."""
        return self.device and self.device.partition(":")[0]
