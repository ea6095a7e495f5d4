"""Results and ROIs as napari layers."""
