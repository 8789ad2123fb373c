"""Turning scalar loops and formulas into vector ones, in the SSA form."""
