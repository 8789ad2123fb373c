"""What the Snake node computes, for `blobkit check`. It gets the node's attributes by name."""

import numpy as np


def reference(x, alpha):
    return x + np.sin(alpha * x) ** 2 / alpha
