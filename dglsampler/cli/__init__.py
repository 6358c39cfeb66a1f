"""The `dglsampler` command."""

from dglsampler.cli._main import main

__all__ = ["main"]
