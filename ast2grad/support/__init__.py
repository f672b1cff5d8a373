"""What every layer uses: trees of values, the origin of code, locks and atomic files."""
