"""What kernels call, as `nk`. This is the only package that imports Numba.

Kernels work on bare pointers, so they count no references, and compile several times sooner than with Numba's arrays.
The common primitives emit LLVM directly, since each one that is written in Python is a compilation of its own.
"""

from .arithmetic import (
    accumulate,
    bound,
    count,
    cube,
    fmax,
    fmin,
    maximum,
    minimum,
    narrowed,
    over,
    square,
    times,
    unknown,
    where,
)
from .checks import (
    assume_equal,
    assume_in_range,
    broadcast,
    checked_add,
    checked_divisor,
    checked_exact,
    checked_int,
    checked_int32,
    checked_mul,
    checked_power,
    checked_shift,
    checked_sub,
    finite,
    index,
    is_small,
    nonzero,
    require,
)
from .compiling import install_helpers, numba_kernel, share
from .exponentials import exp, tanh
from .linalg import invert, looped_product, run_loop, small_product
from .pointers import address, local, pointer, shift
from .storage import extend, free_slot, item, keep, push_array, reserve, retract
from .threads import share_out
