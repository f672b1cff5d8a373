"""For callbacks that do not compile. The interpreter follows more calls of them, made for the derivatives."""
