"""The ELF that a blob is: its sections, metadata and versions, and loading it as the driver does."""
