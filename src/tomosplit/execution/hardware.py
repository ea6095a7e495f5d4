"""What can be known about the machine without loading a driver."""

import math
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

DEVICE_FILES = ("nvidiactl", "kfd", "dxg", "dri")


def may_have_gpu() -> bool:
    """False only where that is certain."""
    return sys.platform != "linux" or any(Path("/dev", name).exists() for name in DEVICE_FILES)


def is_out_of_memory(error: RuntimeError) -> bool:
    """Only torch's CUDA backend has an error type for it. Apple's raises a plain RuntimeError with the same words."""
    return "out of memory" in str(error) or type(error).__name__ == "OutOfMemoryError"


def has_nvidia_driver() -> bool:
    return shutil.which("nvidia-smi") is not None


def usable_cores(cgroups: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> int:
    """The cores that this process may run on, or fewer where a container or a batch system limits its CPU time."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    with suppress(OSError):
        own = Path(membership.read_text().splitlines()[-1].partition(":/")[2])
        for group in (own, *own.parents):
            # Version 2 says "max" for no limit, and version 1 says -1.
            for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
                with suppress(OSError, ValueError):
                    quota, period = map(int, " ".join((cgroups / group / name).read_text() for name in names).split())
                    limits += [math.ceil(quota / period)] * (quota > 0)
    return min(limits)
