"""The public transforms. The interpreter runs this package as written: it nests by asking for `ambient()`."""
