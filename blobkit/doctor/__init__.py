"""What this machine can run, how to fix what it cannot, and the device's self-test."""
