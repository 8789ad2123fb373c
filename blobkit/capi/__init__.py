"""The native C API: a small library that hands each call to `server.py` in a Python child process."""
