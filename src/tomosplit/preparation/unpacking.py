"""Stages read bands of rows, and each would unpack every frame of a compressed file. So such a file is copied once."""

from dataclasses import replace

import numpy as np

from ..data import Scan
from ..execution.progress import Progress
from ..execution.workspace import SLAB_VALUES, Workspace


def unpacked(scan: Scan, workspace: Workspace, progress: Progress) -> Scan:
    if not scan.views_per_chunk:
        return scan
    data, views = scan.data, len(scan.geometry)
    step = scan.views_per_chunk * max(1, SLAB_VALUES * views // (data.size * scan.views_per_chunk))
    parts = [slice(start, min(start + step, views)) for start in range(0, views, step)]

    def read(part: slice, report: Progress) -> np.ndarray:
        return data[:, part]

    copy = workspace.fill("frames", data.shape, parts, read, "Unpacking the frames", progress, 1, data.dtype)
    return replace(scan, data=copy, views_per_chunk=0)
