"""Runs a function and records its steps as plain data. Nothing here draws."""
