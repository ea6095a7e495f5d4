"""Whole jobs built on the pipeline: files to files, comparisons, previews and estimates."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submodules=["comparison", "estimates", "preview"])
