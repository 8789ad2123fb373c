"""The SSA form that the passes work on, with its printer and its verifier."""
