"""Compiled CPU kernels: LLVM for message passing, Numba for everything about ids."""
