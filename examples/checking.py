"""How each example ends."""

import numpy as np


def report(title, program, result, expected, tolerance):
    """Print the error and what ran the program, and exit with 1 if the error is too large."""
    error = (np.abs(result - expected) / (1 + np.abs(expected))).max()
    print(f"{title}: error {error:.2e} ({program.compiler} compiler, ran on: {program.backend})")
    if not error <= tolerance:
        raise SystemExit(1)
