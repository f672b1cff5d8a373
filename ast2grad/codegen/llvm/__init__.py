"""The loop IR as LLVM's, and that as machine code. Only `machine` needs llvmlite."""
