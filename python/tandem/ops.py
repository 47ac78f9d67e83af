"""The ready operators. Each is a Kernel that takes arrays of any layout, and its `__doc__` lists its arguments."""

from . import _kernel, _native


def _ready(name: str) -> _kernel.Kernel:
    program, inputs, usage = _native.operator(name)
    kernel = _kernel.Kernel(program, inputs, {"axis": ("axis", _native.ALL_AXES)} if "axis=" in usage else None)
    kernel.__doc__, kernel.__module__ = usage, __name__
    return kernel


argmax = _ready("argmax")
argmin = _ready("argmin")
attention = _ready("attention")
gemm = _ready("gemm")
layer_norm = _ready("layer_norm")
max = _ready("max")
mean = _ready("mean")
min = _ready("min")
prelu = _ready("prelu")
rms_norm = _ready("rms_norm")
softmax = _ready("softmax")
sum = _ready("sum")
