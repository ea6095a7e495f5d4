"""Denoising of slices that were reconstructed elsewhere, where the energy bins stand in for the splits."""
