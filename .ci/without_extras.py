"""Run where only the required packages are installed: each extra says what to install."""

import importlib.resources

import ast2grad as ag

assert importlib.resources.files(ag).joinpath("py.typed").is_file()
for package, use in {
    "llvmlite": lambda: ag.grad(abs, backend="native"),
    "safetensors": lambda: ag.nn.Linear(1, 1).save("weights.safetensors"),
    "mpi4py": lambda: ag.parallel.Mesh(),
}.items():
    try:
        use()
    except ag.Ast2GradError as error:
        assert "pip install" in str(error) and package in str(error).lower(), error
    else:
        raise AssertionError(f"{package} is installed")
