"""The core that code is made for: its forms, its resources and its machine code."""
