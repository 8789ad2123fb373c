"""From a graph to a blob in which each custom node has its own invocations, ready for its kernel."""
