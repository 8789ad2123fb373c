"""npunlock's spellings that blobkit has no use for itself. Only `blobkit/__init__.py` imports them."""
