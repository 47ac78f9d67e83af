"""`torch.compile(model, backend="tandem")`, and kernels as PyTorch ops. docs/torch.md is the manual."""

from torch._dynamo.backends import registry as _registry

from ._backend import backend
from ._custom_op import custom_op
from ._report import Fallback, Fused, GraphReport, Report, report

__all__ = ["Fallback", "Fused", "GraphReport", "Report", "backend", "custom_op", "report"]

# An installed package has an entry point. A checkout on the path has none, and importing this module does as well.
if "tandem" not in _registry.list_backends(exclude_tags=None):
    _registry.register_backend(backend, name="tandem")
