"""Concentrations with their errors, the calibrations behind them, and the volumes that follow."""
