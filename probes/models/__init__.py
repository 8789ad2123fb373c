"""Fuzzing whole models: small graphs of stock operations, against a reference on the CPU."""
