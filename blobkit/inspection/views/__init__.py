"""Blobs for people to look at: as text in a terminal, and as a page."""
