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
attention_backward = _ready("attention_backward")
attention_backward_kv = _ready("attention_backward_kv")
attention_backward_q = _ready("attention_backward_q")
attention_merge = _ready("attention_merge")
attention_parts = _ready("attention_parts")
attention_with_lse = _ready("attention_with_lse")
gemm = _ready("gemm")
grouped_gemm = _ready("grouped_gemm")
layer_norm = _ready("layer_norm")
max = _ready("max")
mean = _ready("mean")
min = _ready("min")
prelu = _ready("prelu")
rms_norm = _ready("rms_norm")
scaled_gemm = _ready("scaled_gemm")
softmax = _ready("softmax")
sum = _ready("sum")
