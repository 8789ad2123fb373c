"""What bytes mean: blob and kernel layouts, relocation, and the SHAVE encoding."""
