"""Kernels, one package for each backend. They know tensors and the IR, never graphs."""

from dglsampler.backends._select import use_backend

__all__ = ["use_backend"]
