"""NPU4000 (Lunar Lake) and NPU5010 (Panther Lake), which share every record layout."""
