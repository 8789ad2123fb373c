"""One file for each question of `blobkit discover`. `blobkit.probes.discovery` says how to write one."""
