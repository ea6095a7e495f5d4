"""Choose where to reconstruct. A GPU is used only after it has passed a trial in a process of its own."""

import hashlib
import json
import os
import platform
import subprocess
import sys
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import torch
from platformdirs import user_cache_path

from ...errors import InputError
from ...execution.hardware import has_nvidia_driver, may_have_gpu
from .cpu import CpuEngine
from .engine import Engine

# A trial takes some seconds. One that takes this long has met a driver that hangs.
TRIAL_SECONDS = 120
CPU_ONLY_TORCH = (
    "This machine has an NVIDIA card, but its torch is built for the CPU alone, as PyPI's is on Windows, so training "
    "does not use the card. Uninstall torch, and install a CUDA build as pytorch.org/get-started shows."
)


class Trial(NamedTuple):
    """`engine` is what `make_engine` takes, and `device` is empty where there is none to try."""

    engine: str
    passed: bool
    device: str
    reason: str


def make_engine(engine: str, device: str) -> Engine:
    if engine == "astra":
        from .astra_cuda import AstraEngine

        return AstraEngine(int(device.partition(":")[2] or 0))
    from .torch_engine import TorchEngine

    return TorchEngine(device)


def trials(device: str) -> list[Trial]:
    """The GPU engines that could serve `device`, best first."""
    if device == "cpu" or (device == "auto" and not may_have_gpu()):
        return []
    with_astra = find_spec("astra") is not None and device.startswith(("auto", "cuda"))
    return [trial(engine, device) for engine in ("astra", "torch") if engine == "torch" or with_astra]


def choose_engine(device: str, ordinary: bool = True) -> Engine:
    """ASTRA has only the `ordinary` weights, and not those of differential data in a fan or cone beam."""
    usable = (found for found in trials(device) if found.passed and (ordinary or found.engine != "astra"))
    for found in usable:
        if found.engine == "astra":
            import astra

            # The trial may be from a day when the card was there, and ASTRA ends the process without one.
            if not astra.use_cuda():
                continue
        return make_engine(found.engine, found.device)
    return CpuEngine()


def refusals(device: str) -> list[str]:
    """Why a GPU that is there is not used."""
    failed = [f"{v.engine} on {v.device} was not used: {v.reason}" for v in trials(device) if v.device and not v.passed]
    return failed + [CPU_ONLY_TORCH] * (device == "auto" and torch.version.cuda is None and has_nvidia_driver())


def engine_elsewhere(ordinary: bool) -> Engine:
    """What a GPU engine turns into when it is sent to another process, which may have another GPU or none."""
    return choose_engine("auto", ordinary)


def _cache_file(engine: str, device: str) -> Path:
    facts = [engine, device, platform.node(), sys.executable, os.environ.get("CUDA_VISIBLE_DEVICES", "")]
    for package in ("tomosplit", "torch", "astra-toolbox"):
        with suppress(PackageNotFoundError):
            facts.append(version(package))
    with suppress(OSError):
        facts.append(Path("/proc/driver/nvidia/version").read_text())
    return user_cache_path("tomosplit") / f"trial-{hashlib.sha256(repr(facts).encode()).hexdigest()[:16]}.json"


def forget_trials() -> None:
    trial.cache_clear()
    for file in user_cache_path("tomosplit").glob("trial-*.json"):
        with suppress(OSError):
            file.unlink()


@cache
def trial(engine: str, device: str) -> Trial:
    file = _cache_file(engine, device)
    with suppress(OSError, ValueError, TypeError):
        return Trial(*json.loads(file.read_text()))
    command = [sys.executable, "-m", "tomosplit.reconstruction.engines.trial", engine, device]
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=TRIAL_SECONDS)
    except subprocess.TimeoutExpired:
        return Trial(engine, False, device, f"its trial did not end within {TRIAL_SECONDS} s.")
    if done.returncode:
        last = (done.stderr.strip().splitlines() or [f"exit code {done.returncode}"])[-1]
        # A crash may come from a card that is busy today, so it is tried again next time.
        return Trial(engine, False, device, f"its trial failed ({last[:200]}).")
    outcome = Trial(*json.loads(done.stdout.splitlines()[-1]))
    with suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(outcome))
    return outcome


@cache
def _can_train(gpu: torch.device) -> bool:
    """Training needs none of what the projector's trial tests, so it has this small one of its own."""
    try:
        weight = torch.ones(1, 1, 3, 3, device=gpu, requires_grad=True)
        return float(torch.autograd.grad(torch.nn.functional.conv2d(weight, weight).sum(), weight)[0].sum()) == 18
    except RuntimeError:
        return False


def torch_device(name: str) -> torch.device:
    """The named device, or for "auto" the GPU if there is one that works."""
    gpu = torch.accelerator.current_accelerator(check_available=True)
    if name == "auto":
        return gpu if gpu and _can_train(gpu) else torch.device("cpu")
    device = torch.device(name)
    if device.type != "cpu" and not (
        gpu and gpu.type == device.type and (device.index or 0) < torch.accelerator.device_count()
    ):
        raise InputError(f"torch {torch.__version__} finds no device {name!r}. Use cpu or auto.")
    return device
