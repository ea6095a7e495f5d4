"""The Workbench dock: one module for each tab."""
