"""Corrections of single pixels."""
