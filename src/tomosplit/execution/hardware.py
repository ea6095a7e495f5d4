"""What can be known about the machine without loading a driver."""

import sys
from pathlib import Path

DEVICE_FILES = ("nvidiactl", "kfd", "dxg", "dri")


def may_have_gpu() -> bool:
    """False only where that is certain."""
    return sys.platform != "linux" or any(Path("/dev", name).exists() for name in DEVICE_FILES)


def is_out_of_memory(error: RuntimeError) -> bool:
    """Only torch's CUDA backend has an error type for it. Apple's raises a plain RuntimeError with the same words."""
    return "out of memory" in str(error) or type(error).__name__ == "OutOfMemoryError"
