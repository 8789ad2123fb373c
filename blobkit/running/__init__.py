"""Running a blob: its arrays, the back ends, references, checks, profiles and benchmarks."""
