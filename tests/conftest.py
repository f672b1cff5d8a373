import os

from ast2grad.optimize import Settings

# Check the SSA after every pass, and let a fault in the compiler show instead of falling back to the interpreter.
Settings.verifying = True

# Kernels are compiled afresh, and the user's cache is left alone.
os.environ.setdefault("AST2GRAD_CACHE_DIR", "")
