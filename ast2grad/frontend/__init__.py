"""From a live function to its verified syntax tree, and from there to typed SSA."""
