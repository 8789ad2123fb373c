"""The one walk of a schedule over memory, and the memory that its observers keep."""
