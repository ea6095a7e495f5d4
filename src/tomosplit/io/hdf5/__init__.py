"""HDF5 files, as scans and results share them."""

from .access import new_file, open_file
from .arrays import StoredArray
from .fields import all_datasets, dataset_at, first_of, measured, text, texts, units
from .storage import check_link, is_written

__all__ = [
    "StoredArray",
    "all_datasets",
    "check_link",
    "dataset_at",
    "first_of",
    "is_written",
    "measured",
    "new_file",
    "open_file",
    "text",
    "texts",
    "units",
]
