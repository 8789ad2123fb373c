"""From a graph or a model to a Program: preparing, compiling, saving and loading."""
