"""`backend="native"`: loop nests and element-wise chains are lifted out of generated functions, into kernels.

A kernel handles only the ordinary course of events. Where Python would raise, or an integer outgrow 64 bits, it gives
up, what it did is undone, and the NumPy version runs instead. Nothing here imports llvmlite until a kernel is called.
"""
