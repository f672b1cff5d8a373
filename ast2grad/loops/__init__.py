"""The loop IR, from which machine code is printed: typed numbers, buffers, counted loops and external calls."""
