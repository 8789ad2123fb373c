"""Running a blob: its arrays, the back ends, references, checks, profiles and benchmarks."""

DEFAULT_RANGE = (-4.0, 4.0)  # of inputs that are drawn at random
