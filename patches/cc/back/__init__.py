"""From operations on virtual registers to a linked kernel."""
