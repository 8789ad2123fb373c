"""Rewrites of the SSA form that keep its loops as they are."""
