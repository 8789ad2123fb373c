"""npunlock's interface, on blobkit's own machinery. The names and their meanings are npunlock's."""
