import numpy as np
import pytest

import ast2grad as ag


@pytest.mark.parametrize("narrow", [np.float16, np.float32, np.complex64])
def test_narrowing_conversion_passes_the_gradient_on(narrow):
    gradient = ag.grad(lambda x: np.sum(np.real(narrow(x) ** 2)))(np.array([0.5, -2.0]))
    assert gradient.dtype == np.float64
    assert gradient.tolist() == [1.0, -4.0]
