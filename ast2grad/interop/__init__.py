"""NumPy functions as differentiable operations of PyTorch and JAX."""
