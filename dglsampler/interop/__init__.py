"""Working with DGL. The only package that imports it, and only when asked to."""

from dglsampler.interop._accelerate import accelerate
from dglsampler.interop._convert import as_graph as as_graph
from dglsampler.interop._convert import from_dgl
from dglsampler.interop._import import import_dgl
from dglsampler.interop._import import is_dgl_graph as is_dgl_graph

__all__ = ["accelerate", "from_dgl", "import_dgl"]
