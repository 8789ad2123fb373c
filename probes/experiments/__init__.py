"""One file for each question that `blobkit discover` can ask. `blobkit.probes.discovery` says how to write one."""
