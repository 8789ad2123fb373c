"""From the SSA form to the target's operations on virtual registers."""
