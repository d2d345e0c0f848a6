"""How much memory a run may count on."""

from contextlib import suppress
from pathlib import Path

import psutil

_MEMBERSHIPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}
"""By controller: that of cgroups 2 has no name."""


def total_memory() -> int:
    """In bytes: the machine's, or what its container or Slurm job is given."""
    limits = [psutil.virtual_memory().total]
    for line in _MEMBERSHIPS.read_text("utf-8").splitlines() if _MEMBERSHIPS.exists() else ():
        _, controller, path = line.split(":", 2)
        group = Path(path.lstrip("/"))
        for place in (group, *group.parents) if controller in _LIMIT_FILES else ():
            with suppress(OSError, ValueError):  # it has no limit
                limits.append(int((_GROUPS / controller / place / _LIMIT_FILES[controller]).read_bytes()))
    return min(limits)
