"""From phase steps to one sinogram for each contrast."""
