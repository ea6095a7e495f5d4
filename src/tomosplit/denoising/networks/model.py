"""Trained networks as safetensors, which unlike a pickle cannot run code when opened."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors
import safetensors.torch
import torch

from ...data import Grid, Sinogram
from ...errors import InputError, check_version
from .unet import UNet

# Version 2 added the checksum, networks for the FBP of all views, and the share of the input that is passed on.
MODEL_VERSION = 2
FACTS = ("method", "splits", "energies_kev", "voxel_mm", "rescanned")


@dataclass(frozen=True, eq=False)
class Model:
    """A network with the (channel, component) `basis` in which the noise that it learned on was 1.

    A `rescanned` network takes the FBP of all views, and any other the inputs of Noise2Inverse.
    """

    network: UNet
    basis: np.ndarray
    method: str
    splits: int
    energies_kev: list[float] | None
    voxel_mm: float | None
    rescanned: bool = False

    def check_fits(self, sinogram: Sinogram, grid: Grid, method: str) -> None:
        energies = sinogram.channels.energies_kev
        if method != self.method:
            refuse(f"it was trained with the method {self.method}, not {method}")
        if len(self.basis) != len(sinogram.channels):
            refuse(f"it has {len(self.basis)} channels and the scan {len(sinogram.channels)}")
        if energies is not None and self.energies_kev and not np.allclose(energies, self.energies_kev, atol=0.02):
            refuse("its channels lie at other energies")
        if self.network.context and grid.slices == 1:
            refuse("it needs neighbouring slices, and the scan has one slice")
        if not np.isclose(self.voxel_mm or 0, grid.voxel_mm or 0, rtol=0.25):
            sizes = [f"{size:.4g} mm" if size else "uncalibrated" for size in (self.voxel_mm, grid.voxel_mm)]
            refuse(f"its voxels are {sizes[0]} and the scan's {sizes[1]}")


def refuse(reason: str, remedy: str = "Train on this scan instead") -> None:
    raise InputError(f"The model does not fit this scan: {reason}. {remedy}.")


def to_bytes(models: Mapping[str, Model]) -> bytes:
    """One file for the models of all contrasts."""
    tensors: dict[str, torch.Tensor] = {}
    facts = {}
    for contrast, model in models.items():
        state = model.network.state_dict() | {"basis": torch.from_numpy(model.basis)}
        tensors |= {f"{contrast}/{name}": tensor.cpu().contiguous() for name, tensor in state.items()}
        shape = {"channels": model.network.channels, "context": model.network.context, "widths": model.network.widths}
        facts[contrast] = {name: getattr(model, name) for name in FACTS}
        facts[contrast]["network"] = shape
    header = {"version": MODEL_VERSION, "contrasts": facts, "sha256": _checksum(tensors)}
    return safetensors.torch.save(tensors, {"tomosplit": json.dumps(header)})


def _checksum(tensors: Mapping[str, torch.Tensor]) -> str:
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(tensors[name].numpy().tobytes())
    return digest.hexdigest()


def _is_intact(header: dict, tensors: Mapping[str, torch.Tensor]) -> bool:
    """safetensors checks a file's length, but not its values."""
    if header["version"] > 1:
        return header["sha256"] == _checksum(tensors)
    # All layers but the last start from random numbers, so several exact zeros in one are a hole in the file.
    random = [tensor for name, tensor in tensors.items() if name.endswith(("weight", "bias")) and "/last." not in name]
    finite = all(tensor.isfinite().all() for tensor in tensors.values())
    return finite and all((tensor == 0).sum() < 2 for tensor in random)


def load_models(path: str | Path) -> dict[str, Model]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})["tomosplit"])
            check_version("The model", header["version"], MODEL_VERSION)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if not _is_intact(header, tensors):
            raise InputError(f"The weights in {path} are damaged. Copy the model again, or export it from its result.")
        models = {}
        for contrast, facts in header["contrasts"].items():
            state = {name.split("/")[1]: tensor for name, tensor in tensors.items() if name.startswith(f"{contrast}/")}
            with torch.device("meta"):
                network = UNet(**facts.pop("network"))
            basis = state.pop("basis").numpy()
            if header["version"] == 1:
                state["passed"] = torch.ones(network.passed.shape)
            network.load_state_dict(state, assign=True)
            models[contrast] = Model(network, basis, **facts)
        return models
    except InputError:
        raise
    except (OSError, safetensors.SafetensorError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{path} is not a readable tomosplit model ({error}). Save one from a run.") from error
