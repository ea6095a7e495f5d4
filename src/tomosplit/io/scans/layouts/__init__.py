"""Readers of standards and instruments whose files describe a scan."""
