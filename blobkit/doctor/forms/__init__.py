"""A case for each instruction form, and each timing, that the open compiler relies on."""
