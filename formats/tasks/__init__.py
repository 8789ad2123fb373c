"""What a blob asks of any chip: a schedule of tasks, their order, and the memory that they touch."""
