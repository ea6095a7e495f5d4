"""Datasets as arrays that stay in their file."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ...errors import InputError
from ..inputs import check_claim
from .access import open_file
from .storage import check_whole, checked_files, written_frames


class StoredArray:
    """A dataset that is read where it is sliced, in whichever process holds it.

    It must be whole, except that with `may_lack_frames` entries of its first axis may never have been written.
    `written` then marks the others. `files` are all that hold part of it.
    """

    def __init__(self, dataset: h5py.Dataset, may_lack_frames: bool = False):
        self.path, self.name = Path(dataset.file.filename).absolute(), dataset.name
        self.shape, self.dtype, self.size = dataset.shape or (), dataset.dtype, dataset.size or 0
        # A virtual dataset hides its sources' chunks, which are usually whole frames.
        self.chunks = (1, *self.shape[1:]) if dataset.is_virtual else dataset.chunks
        check_claim(self.shape)
        if not may_lack_frames:
            check_whole(dataset)
        self.written, self.files = written_frames(dataset), checked_files(dataset)

    def __getitem__(self, key: Any) -> np.ndarray:
        with open_file(self.path) as file:
            dataset = file[self.name]
            try:
                return dataset[key]
            except OSError:
                _check_filters(dataset)
                raise


def _check_filters(dataset: h5py.Dataset) -> None:
    """HDF5 reports a compression that it lacks as a folder of plugins that it cannot open."""
    properties = dataset.id.get_create_plist()
    for number, *_ in map(properties.get_filter, range(properties.get_nfilters())):
        if not h5py.h5z.filter_avail(number):
            raise InputError(
                f"{dataset.file.filename} needs the compression filter {number}, a codec that is not installed. "
                "Put its plugin in the folder that HDF5_PLUGIN_PATH names, or save the data uncompressed."
            )
