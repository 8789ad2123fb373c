"""What every layer needs from the host: errors, files, caches, child processes and clang."""

VERSION = "0.1.0"
