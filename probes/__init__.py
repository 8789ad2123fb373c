"""Experiments: Hypothesis strategies, validation and ABI discovery."""
