"""One module for each suite. The first line of its docstring is its heading."""
