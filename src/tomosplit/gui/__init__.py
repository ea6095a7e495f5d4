"""The napari plugin.

It reaches the pipeline and the file formats as `tomosplit.pipeline` and `io.load_result`, which are imported on first
use, so that the dock opens quickly.
"""
