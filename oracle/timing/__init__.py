"""The time model: an estimate of how long a device takes over a blob."""
