"""Making new bytes: toolchains, splicing and structural checks."""
