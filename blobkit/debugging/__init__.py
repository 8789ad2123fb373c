"""Finding the first layer of a model that goes wrong on the NPU, and why."""
