"""NPU3720 (Meteor Lake and Arrow Lake): its memory map, its records, and how they become a Schedule."""
