"""Block kernels in the style of Pallas, for a fast CPU interpreter, CUDA and OpenCL. docs/python.md is the manual.

One namespace stands for Pallas's `pl`, and for `jnp` and `lax` inside a kernel."""

# ruff: noqa: I001, RUF022
# fmt: off
import sys as _sys
from math import inf, nan, pi

from numpy import generic as _generic

from . import _arrays, _errors, _native, _nvrtc, _source, ops
from ._arrays import ShapeDtypeStruct
from ._control import cond, debug_check, debug_print, fori_loop, is_first, is_last, loop, when, while_loop
from ._declare import (
    WHOLE, Operand, SwizzleTransform, TilingTransform, TransposeTransform, grid_axis, num_programs, output, parallel,
    param, prefer, program_id, reduction, require, scalar, scratch, sequential, size, window,
)
from ._dtypes import (
    DType, bfloat16, bool_, dtype, float8_e4m3fn, float8_e5m2, float16, float32, float64, int8, int16, int32, int64,
    uint8, uint16, uint32, uint64,
)
from ._errors import (
    ArgumentError, DeviceError, DifferenceError, Error, FileError, Finding, FindingError, KernelError,
    NoDeviceError, OutOfMemoryError, UnsupportedError,
)
from ._kernel import (
    Kernel, Options, assert_invariant, assert_same, devices, gemm_with, jit, load_kernel, pointwise, use_tuning,
)
from ._math import (
    sqrt, rsqrt, exp, exp2, expm1, log, log2, log1p, erf, erfc, sigmoid, sin, cos, tan, arcsin, arccos, sinh, cosh,
    tanh, floor, ceil, trunc, round, isnan, isinf, isfinite, exp_approx, exp2_approx, log_approx, log2_approx,
    rsqrt_approx, tanh_approx, abs, sign, negative, clz, population_count, add, subtract, multiply, minimum,
    maximum, floor_divide, mod, rem, mul_high, divide, div_approx, arctan2, copysign, logical_and, logical_or,
    logical_xor, random_bits, random_uniform, random_normal, sum, prod, mean, min, max, argmin, argmax, any, all,
    cumsum, cumprod, cummin, cummax, reshape, transpose, swapaxes, expand_dims, squeeze, bitcast_convert_type, div,
    square, reciprocal, logical_not, fma, clip, where, asarray, full, zeros, ones, full_like, zeros_like,
    ones_like, iota, broadcasted_iota, arange, broadcast_to, einsum, random_bits64, random_draws, random_normal_draws,
    fmin, fmax,
)
from ._pallas import BlockSpec, CompilerParams, Element, GridSpec, Scratch, pallas_call, run_scoped
from ._rearrange import concatenate, flip, roll, split, stack, take_along_axis, tril, triu
from ._refs import (
    Ref, atomic_add, atomic_and, atomic_cas, atomic_max, atomic_min, atomic_or, atomic_xchg, atomic_xor, load,
    store, variable,
)
from ._reports import Device, Picture, Trial, Tuning
from ._scans import argsort, associative_scan, reduce, sort, top_k
from ._source import source_line
from ._values import Slice, Value, apply, cdiv, dot, ds, power

__all__ = [
    "ArgumentError", "BlockSpec", "CompilerParams", "DType", "Device", "DeviceError", "DifferenceError", "Element",
    "Error", "FileError", "Finding", "FindingError", "GridSpec", "Kernel", "KernelError", "NoDeviceError",
    "Operand", "Options", "OutOfMemoryError", "Picture", "PrefetchScalarGridSpec", "Ref", "SMEM", "Scratch",
    "ShapeDtypeStruct", "Slice", "SwizzleTransform", "TilingTransform", "TransposeTransform", "Trial", "Tuning",
    "UnsupportedError", "VMEM", "Value", "WHOLE", "abs", "add", "all", "any", "apply", "arange", "arccos", "arcsin",
    "arctan2", "argmax", "argmin", "argsort", "asarray", "assert_invariant", "assert_same",
    "associative_scan", "atomic_add",
    "atomic_and", "atomic_cas", "atomic_max", "atomic_min", "atomic_or", "atomic_xchg", "atomic_xor", "bfloat16",
    "bitcast_convert_type", "bool_", "broadcast_to", "broadcasted_iota", "cdiv", "ceil", "clip", "clz",
    "concatenate", "cond", "copysign", "cos", "cosh", "cummax", "cummin", "cumprod", "cumsum", "debug_check",
    "debug_print", "devices", "div", "div_approx", "divide", "dot", "ds", "dslice", "dtype", "einsum", "erf",
    "erfc", "exp", "exp2", "exp2_approx", "exp_approx", "expand_dims", "expm1", "flip", "float16", "float32",
    "float64", "float8_e4m3fn", "float8_e5m2", "floor", "floor_divide", "fma", "fmax", "fmin", "fori_loop", "full",
    "full_like", "gemm_with", "grid_axis", "inf", "int16", "int32", "int64", "int8", "iota", "is_first", "is_last",
    "isfinite", "isinf", "isnan", "jit", "load", "load_kernel", "log", "log1p", "log2", "log2_approx", "log_approx",
    "logical_and", "logical_not", "logical_or", "logical_xor", "loop", "matmul", "max", "maximum", "mean", "min",
    "minimum", "mod", "mul_high", "multiply", "nan", "negative", "num_programs", "ones", "ones_like", "ops",
    "output", "pallas_call", "parallel", "param", "pi", "pointwise", "population_count", "power", "prefer", "prod",
    "program_id", "random_bits", "random_bits64", "random_draws", "random_normal", "random_normal_draws",
    "random_uniform", "reciprocal", "reduce", "reduction", "rem", "require", "reshape", "roll", "round", "rsqrt",
    "rsqrt_approx", "run_scoped", "scalar", "scratch", "sequential", "sigmoid", "sign", "sin", "sinh", "size",
    "sort", "source_line", "split", "sqrt", "square", "squeeze", "stack", "store", "subtract", "sum", "swapaxes",
    "take_along_axis", "tan", "tanh", "tanh_approx", "top_k", "transpose", "tril", "triu", "trunc", "uint16",
    "uint32", "uint64", "uint8", "use_tuning", "variable", "when", "where", "while_loop", "window", "zeros",
    "zeros_like",
]
# fmt: on

__version__ = _native.VERSION

# Other names that Pallas kernels use.
PrefetchScalarGridSpec = GridSpec
SMEM = VMEM = Scratch
dslice = ds
matmul = dot

_native.set_hooks(
    _errors.error_for,
    _source.locate,
    _arrays.framework_of,
    _arrays.NUMPY,
    ShapeDtypeStruct,
    _generic,
    _errors.SeveralKernels,
)
_nvrtc.load_wheels()

if not getattr(_sys, "_is_gil_enabled", lambda: True)():
    raise ImportError("tandem needs the GIL, which its calls release: run Python without PYTHON_GIL=0 or -X gil=0")
