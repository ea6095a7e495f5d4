"""The Materials panel: concentrations, their calibration, and derived volumes."""
