import gc
import os
import signal

from ast2grad.optimize import Settings

# Check the SSA after every pass, and let a fault in the compiler show instead of falling back to the interpreter.
Settings.verifying = True

# Syntax trees of whole libraries stay cached, and walking them often costs the collector a tenth of the run.
gc.set_threshold(100_000)

# Kernels are compiled afresh, and the user's cache is left alone.
os.environ.setdefault("AST2GRAD_CACHE_DIR", "")

# A shell's background job ignores Ctrl-C, and the tests that interrupt an endless kernel would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)
