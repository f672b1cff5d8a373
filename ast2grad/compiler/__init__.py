"""The static pipeline from a call to generated functions, and the cache in front of it."""
