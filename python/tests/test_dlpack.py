"""The rules of DLPack, against a producer that is written here with ctypes."""

import ctypes
import functools
import gc
import subprocess
import weakref
from ctypes import POINTER, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import pytest
from kernels import ROOT, add, histogram, increment

import tandem as td

Deleter = ctypes.CFUNCTYPE(None, c_void_p)
new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


class Tensor(ctypes.Structure):
    _fields_ = (
        *(("data", c_void_p), ("device_type", c_int32), ("device_id", c_int32), ("rank", c_int32)),
        *(("code", c_uint8), ("bits", c_uint8), ("lanes", c_uint16)),
        *(("shape", POINTER(c_int64)), ("strides", POINTER(c_int64)), ("byte_offset", c_uint64)),
    )


class Unversioned(ctypes.Structure):
    _fields_ = (("tensor", Tensor), ("context", c_void_p), ("deleter", Deleter))


class Versioned(ctypes.Structure):
    _fields_ = (
        *(("major", c_uint32), ("minor", c_uint32), ("context", c_void_p), ("deleter", Deleter)),
        *(("flags", c_uint64), ("tensor", Tensor)),
    )


class Producer:
    """Four float32 of the numbers 0 to 15. Keywords set fields of the structs."""

    def __init__(self, stride: int | None = None, **fields: Any) -> None:
        self.memory, self.deletions = np.arange(16, dtype=np.float32), 0
        strides = None if stride is None else (c_int64 * 1)(stride)
        tensor = Tensor(self.memory.ctypes.data, 1, 0, 1, 2, 32, 1, (c_int64 * 1)(4), strides)
        self.managed = Versioned(1, 1, None, Deleter(self.delete), 0, tensor)
        for name, value in fields.items():
            setattr(self.managed if hasattr(self.managed, name) else self.managed.tensor, name, value)

    def delete(self, _: int) -> None:
        self.deletions += 1

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.managed.tensor.device_type, 0

    def __dlpack__(self, *, stream: int | None, max_version: tuple[int, int]) -> Any:
        assert stream is None and max_version[0] == 1
        self.capsule = new_capsule(ctypes.addressof(self.managed), b"dltensor_versioned", None)
        return self.capsule


class GpuProducer(Producer):
    """For the mock driver, whose memory is the host's."""

    def __init__(self, stride: int | None = None) -> None:
        super().__init__(stride, device_type=2)

    def __dlpack__(self, *, stream: int | None, max_version: tuple[int, int]) -> Any:
        assert stream == 1
        return super().__dlpack__(stream=None, max_version=max_version)


class OldProducer(Producer):
    def __dlpack__(self, *, stream: int | None) -> Any:  # type: ignore[override]
        self.old = Unversioned(self.managed.tensor, None, self.managed.deleter)
        self.capsule = new_capsule(ctypes.addressof(self.old), b"dltensor", None)
        return self.capsule


ZEROS = np.zeros(4, np.float32)
SAME_ABI = """
#define SAME(a, b) _Static_assert((int)(a) == (int)(b), #a);
#define AT(ours, a, theirs, b) SAME(offsetof(ours, a), offsetof(theirs, b)) \
                               SAME(sizeof(((ours *)0)->a), sizeof(((theirs *)0)->b))
#define TENSOR(a, b) AT(dl_tensor, a, DLTensor, b)
#define VERSIONED(a, b) AT(dl_versioned, a, DLManagedTensorVersioned, b)
#define EXCHANGE(a, b) AT(dl_exchange, a, DLPackExchangeAPI, b)
TENSOR(data, data) TENSOR(device_type, device.device_type) TENSOR(device_id, device.device_id) TENSOR(rank, ndim)
TENSOR(code, dtype.code) TENSOR(bits, dtype.bits) TENSOR(lanes, dtype.lanes)
TENSOR(shape, shape) TENSOR(strides, strides) TENSOR(byte_offset, byte_offset)
AT(dl_unversioned, tensor, DLManagedTensor, dl_tensor) AT(dl_unversioned, deleter, DLManagedTensor, deleter)
VERSIONED(major, version.major) VERSIONED(deleter, deleter) VERSIONED(flags, flags) VERSIONED(tensor, dl_tensor)
EXCHANGE(major, header.version.major) EXCHANGE(older, header.prev_api)
EXCHANGE(borrow, dltensor_from_py_object_no_sync) EXCHANGE(current_stream, current_work_stream)
SAME(DL_MAJOR, DLPACK_MAJOR_VERSION) SAME(DL_CPU, kDLCPU) SAME(DL_CUDA, kDLCUDA) SAME(DL_CUDA_HOST, kDLCUDAHost)
SAME(DL_CUDA_MANAGED, kDLCUDAManaged) SAME(DL_INT, kDLInt) SAME(DL_UINT, kDLUInt) SAME(DL_FLOAT, kDLFloat)
SAME(DL_BFLOAT, kDLBfloat) SAME(DL_BOOL, kDLBool) SAME(DL_E4M3FN, kDLFloat8_e4m3fn) SAME(DL_E5M2, kDLFloat8_e5m2)
SAME(DL_READ_ONLY, DLPACK_FLAG_BITMASK_READ_ONLY) SAME(DL_IS_COPY, DLPACK_FLAG_BITMASK_IS_COPIED)
"""


@pytest.mark.parametrize(("kind", "used"), [(Producer, '"used_dltensor_versioned"'), (OldProducer, '"used_dltensor"')])
@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, [0, 1, 2, 3]),
        ({"byte_offset": 20}, [5, 6, 7, 8]),
        ({"byte_offset": 60, "stride": -3}, [15, 12, 9, 6]),
        ({"byte_offset": 4, "stride": 0, "minor": 99}, [1, 1, 1, 1]),
    ],
)
def test_reads_each_layout_and_deletes_once(kind: Any, used: str, fields: Any, expected: list[int]) -> None:
    producer = kind(**fields)
    assert add(producer, ZEROS).tolist() == expected
    assert producer.deletions == 1
    assert used in repr(producer.capsule)


def test_writes_at_the_byte_offset_and_needs_no_deleter() -> None:
    producer = Producer(byte_offset=8, stride=2, deleter=Deleter())
    assert add(ZEROS, ZEROS, out=producer) is producer
    assert producer.memory[:10].tolist() == [0, 1, 0, 3, 0, 5, 0, 7, 0, 9]


def test_an_empty_tensor_needs_no_data() -> None:
    assert add(Producer(data=None, shape=(c_int64 * 1)(0)), ZEROS[:0]).shape == (0,)


@pytest.mark.parametrize(
    ("fields", "words", "deletions"),
    [
        ({"major": 2, "shape": None}, "DLPack 2", 1),
        ({"lanes": 4}, "4 lanes", 1),
        ({"code": 5, "bits": 64}, "code 5", 1),
        ({"device_type": 10}, r"device \(10, 0\)", 0),
    ],
)
def test_refuses_what_it_does_not_know(fields: Any, words: str, deletions: int) -> None:
    first, producer = Producer(), Producer(**fields)
    with pytest.raises(BufferError, match=words):
        add(first, producer)
    assert (first.deletions, producer.deletions) == (1, deletions)


@pytest.mark.parametrize("flags", [1, 2])
def test_a_read_only_tensor_or_a_copy_is_an_input_only(flags: int) -> None:
    producer = Producer(flags=flags)
    assert add(producer, ZEROS, out=np.empty_like(ZEROS)).tolist() == [0, 1, 2, 3]
    with pytest.raises(td.ArgumentError, match='"out" is read-only'):
        add(ZEROS, ZEROS, out=producer)
    assert increment(producer).tolist() == [1, 2, 3, 4]
    assert producer.memory.tolist() == list(range(16))


def test_an_alias_is_updated_in_place() -> None:
    x = np.zeros(4, np.int16)
    assert increment(x) is x
    assert x.tolist() == [1] * 4


def test_the_update_of_a_read_only_alias_is_not_lost_beside_out() -> None:
    def kernel(x: td.Ref, before: td.Ref, after: td.Ref) -> None:
        before[...] = x[...]
        after[...] = x[...] + 1

    call = td.pallas_call(kernel, [ZEROS, ZEROS], input_output_aliases={0: 1})
    with pytest.raises(td.ArgumentError, match='"x" is read-only'):
        call(Producer(flags=1), out=ZEROS.copy())


NAMES = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float16", "float32", "float64"]


@pytest.mark.parametrize("name", [*NAMES, "bool", "bfloat16", "float8_e4m3fn", "float8_e5m2"])
@pytest.mark.parametrize("framework", ["numpy", "torch"])
def test_every_dtype_comes_back_as_the_callers_kind(framework: str, name: str) -> None:
    space = pytest.importorskip(framework)
    dtype = getattr(space, name, None) or getattr(ml_dtypes, name)
    x = np.array([1, 0, 1], dtype) if space is np else space.tensor([1, 0, 1]).to(dtype)
    result = td.pallas_call(lambda x, out: td.store(out, x[...]), x, interpret=True)(x)
    assert (type(result), result.dtype, result.tolist()) == (type(x), x.dtype, [1, 0, 1])
    assert td.dtype(x.dtype).name == name == np.zeros(1, td.dtype(name)).dtype.name


@pytest.mark.parametrize("shape", [(), (5,), (2, 1, 3), (3, 0, 2)])
def test_a_new_tensor_is_like_torchs_own(shape: tuple[int, ...]) -> None:
    torch = pytest.importorskip("torch")
    x = torch.rand(shape)
    for given in (x, torch.nn.Parameter(x)):
        result = td.pointwise(lambda x: x + 1)(given)
        assert (type(result), result.stride()) == (torch.Tensor, x.stride())
        assert torch.equal(result, x + 1)
        assert result.detach_().resize_(100).numel() == 100


@pytest.mark.parametrize("framework", ["numpy", "torch"])
@pytest.mark.parametrize("on", ["interp", "checked"])
def test_a_new_output_starts_as_zeros_and_a_given_one_as_it_is(framework: str, on: str) -> None:
    space = pytest.importorskip(framework)
    keys = space.asarray([0, 1, 1, 3])
    count = histogram.options(on=on, like="sm_90a")
    for call in count, functools.partial(td.assert_same, count):
        for _ in range(3):
            space.full((64,), 1234, dtype=space.int32)  # freed at once, for the output to reuse
            assert call(keys).tolist() == [1, 2, 0, 1] + [0] * 60
    assert count(keys, out=space.ones(64, dtype=space.int32)).tolist() == [2, 3, 1, 2] + [1] * 60


def test_the_declarations_have_the_layout_of_dlpacks_own() -> None:
    upstream = Path(pytest.importorskip("torch").__file__).parent / "include/ATen/dlpack.h"
    headers = ["-include", upstream, "-include", ROOT / "python/native/dlpack.h"]
    subprocess.run(["cc", "-fsyntax-only", *headers, "-x", "c", "-"], input=SAME_ABI, text=True, check=True)


def test_an_array_that_means_more_than_its_elements_is_refused() -> None:
    class Metres(np.ndarray):
        def __array_ufunc__(self, *args: Any, **kwargs: Any) -> Any:
            return NotImplemented

    with pytest.raises(BufferError, match="asarray"):
        add(ZEROS, ZEROS.view(Metres))
    masked = np.ma.array(ZEROS + 1)
    assert add(masked, masked).tolist() == [2] * 4
    masked[1] = np.ma.masked
    for call in lambda: td.ops.sum(masked), lambda: add(ZEROS, ZEROS, out=masked):
        with pytest.raises(BufferError, match="filled"):
            call()


def test_the_types_of_past_arrays_are_not_kept() -> None:
    kinds: weakref.WeakSet[type] = weakref.WeakSet()
    for _ in range(100):
        kinds.add(kind := type("Array", (np.ndarray,), {}))
        assert add(ZEROS.view(kind), ZEROS + 1).tolist() == [1] * 4
    gc.collect()
    assert len(kinds) < 10


def test_jax_arrays_never_change() -> None:
    jax = pytest.importorskip("jax")
    x = jax.numpy.arange(4, dtype="bfloat16")
    assert isinstance(add(x, x), jax.Array)
    assert (add(x, x).tolist(), increment(x).tolist(), x.tolist()) == ([0, 2, 4, 6], [1, 2, 3, 4], [0, 1, 2, 3])
    with pytest.raises(td.ArgumentError, match="read-only"):
        add(x, x, out=x + 1)
    assert (jax.jit(increment)(x).tolist(), x.tolist()) == ([1, 2, 3, 4], [0, 1, 2, 3])
    assert jax.jit(lambda x: jax.pure_callback(add, x, x, x))(x).tolist() == [0, 2, 4, 6]
    assert jax.jit(lambda y: y + add(x, x) + increment(x))(x).tolist() == [1, 5, 9, 13]
