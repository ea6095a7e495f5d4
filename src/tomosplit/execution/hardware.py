"""What can be known about the machine without loading a driver."""

import sys
from pathlib import Path

DEVICE_FILES = ("nvidiactl", "kfd", "dxg", "dri")


def may_have_gpu() -> bool:
    """False only where that is certain."""
    return sys.platform != "linux" or any(Path("/dev", name).exists() for name in DEVICE_FILES)
