"""DGL's programming model, compiled: typed graph samplers and fused message passing."""

__version__ = "0.1.0"

import contextlib as _contextlib

from dglsampler import function
from dglsampler._passing import edge_softmax, explain
from dglsampler.backends import use_backend
from dglsampler.function._compile import compile
from dglsampler.graph import *
from dglsampler.interop import *

with _contextlib.suppress(ImportError):
    from dglsampler.sampling.spec import *
with _contextlib.suppress(ImportError):
    from dglsampler.sampling import *
with _contextlib.suppress(ImportError):
    from dglsampler.loading import *
with _contextlib.suppress(ImportError):
    from dglsampler.io import load
with _contextlib.suppress(ImportError):
    from dglsampler.io import save
with _contextlib.suppress(ImportError):
    from dglsampler import distributed
from dglsampler import nn
from dglsampler.transforms import *
