"""Readers of formats that hold arrays, and say little or nothing of what they mean."""
