"""A kernel however it was given, and building it for a target."""
