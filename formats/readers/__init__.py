"""From a loaded blob to its Schedule: one folder for each generation of task records."""
