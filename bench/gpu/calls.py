"""Calls of tandem on torch's tensors, through calls.c."""

import ctypes as ct
import functools
import os
from collections.abc import Mapping
from typing import Any

import torch

DTYPES = {
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "e4m3": torch.float8_e4m3fn,
    "i32": torch.int32,
    "u8": torch.uint8,
}
DTYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}

Tensors = Mapping[str, torch.Tensor]


class TandemError(Exception):
    pass


@functools.cache
def library() -> ct.CDLL:
    loaded = ct.CDLL(os.environ.get("TANDEM_BENCH_LIBRARY", "build/bench/libgpu.so"))
    pointer, text = ct.c_void_p, ct.c_char_p
    loaded.bench_new.restype = pointer
    loaded.bench_free.argtypes, loaded.bench_free.restype = [pointer], None
    signatures: dict[str, list[Any]] = {
        "choose": [text, text, text],
        "array": [text, pointer, text, ct.c_int, pointer, pointer],
        "setting": [text, text],
        "compile": [],
        "run": [pointer],
        "wait": [],
        "finish": [],
    }
    for name, arguments in signatures.items():
        function = getattr(loaded, f"bench_{name}")
        function.argtypes, function.restype = [pointer, *arguments], text
    return loaded


class Call:
    """One kernel with its arguments. `settings` is like "bm=64 stages=3 overlap"; the later of two alike wins."""

    def __init__(self, kernel: str, mode: str, tensors: Tensors, settings: str = "") -> None:
        self.handle = library().bench_new()
        self.tensors = tensors
        self.on_cuda = mode == "cuda"
        self.do("choose", kernel.encode(), mode.encode(), b"cuda" if any(t.is_cuda for t in tensors.values()) else None)
        for name, tensor in tensors.items():
            numbers = ct.c_int64 * tensor.dim()
            layout = tensor.dim(), numbers(*tensor.shape), numbers(*tensor.stride())
            self.do("array", name.encode(), tensor.data_ptr(), DTYPE_NAMES[tensor.dtype].encode(), *layout)
        for name, value in dict(word.partition("=")[::2] for word in settings.split()).items():
            self.do("setting", name.encode(), (value or "1").encode())

    def __del__(self) -> None:
        library().bench_free(self.handle)

    def do(self, function: str, *arguments: Any) -> None:
        if message := getattr(library(), f"bench_{function}")(self.handle, *arguments):
            raise TandemError(message.decode(errors="replace"))

    def __call__(self) -> None:
        self.do("run", torch.cuda.current_stream().cuda_stream if self.on_cuda else None)
