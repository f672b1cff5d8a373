"""From SSA to readable Python, and from that text to callable functions."""
