"""What is measured: each row is one of our kernels, a peer, and a reference for the result."""

import importlib
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from bench.gpu.calls import Call, Tensors
from bench.gpu.layers import layer_shapes

Work = Callable[[], object]


class Operand(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    transposed: bool = False  # stored with its axes reversed
    below: int = 0  # if set, it holds integers from 0 to below this


class Peer(NamedTuple):
    name: str
    bind: Callable[[Tensors], Work]
    rival: Callable[[Tensors], Work] | None = None  # another way to do the same; the quicker counts


@dataclass(frozen=True)
class Row:
    name: str
    kernel: str
    operands: Mapping[str, Operand]
    peer: Peer
    reference: Callable[[Tensors], torch.Tensor]
    slack: float = 0  # allowed beyond the output's own rounding, as a part of the reference's RMS
    flops: float = 0  # for a row that is not bound by memory
    settings: str = ""
    on_opencl: bool = False
    family: str = ""  # rows that have a geometric mean
    checked: str = "out"  # the output that the reference gives
    prepare: Callable[[Tensors], object] | None = None  # fills the operands that cannot be drawn at random


def label(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))


def our_gemm(t: Tensors) -> Work:
    b = t["b"].view(t["out"].shape[1], -1)
    return Call("gemm", "cuda" if b.is_cuda else "interp", {"a": t["a"], "b": b, "out": t["out"]})


def scaled_mm(t: Tensors, fast_accum: bool = False) -> Work:
    one = torch.ones((), device=t["a"].device)
    return lambda: torch._scaled_mm(
        t["a"], t["b"].T, one, one, out_dtype=t["out"].dtype, use_fast_accum=fast_accum, out=t["out"]
    )


def in_triton(kernel: str, module: str = "triton_examples") -> Peer:
    """Triton is imported only when a row needs it."""
    return Peer("Triton", lambda t: getattr(importlib.import_module(f"bench.gpu.{module}"), kernel)(t))


def copy_peer(ends: Callable[[Tensors], tuple[torch.Tensor, torch.Tensor]]) -> Peer:
    """The driver's copy is slow at some sizes, so a kernel competes with it."""

    def by_driver(t: Tensors) -> Work:
        source, target = ends(t)
        return lambda: target.copy_(source)

    def by_kernel(t: Tensors) -> Work:
        source, target = (tensor.flatten().view(torch.int32) for tensor in ends(t))
        return lambda: torch.bitwise_not(source, out=target)

    return Peer("copy", by_driver, by_kernel)


COPY = copy_peer(lambda t: (t["x"], t["out"]))
CUBLAS = Peer("cuBLAS", lambda t: lambda: torch.mm(t["a"], t["b"].T, out=t["out"]))
CUBLAS_LT = Peer("cuBLASLt", scaled_mm)
TRITON = in_triton("gemm", "triton_gemm")
OUR_GEMM = Peer("our gemm", our_gemm)


def product(t: Tensors) -> torch.Tensor:
    return t["a"].float() @ t["b"].float().T


def gemm(m: int, n: int = 2048, k: int = 4096, dtype: str = "f16") -> Row:
    is_fp8 = dtype == "e4m3"
    operands = {
        "a": Operand(dtype, (m, k)),
        "b": Operand(dtype, (n, k)),
        "out": Operand("bf16" if is_fp8 else dtype, (m, n)),
    }
    # Hopper's tensor cores keep about 14 bits of each partial sum of 8-bit floats.
    slack = 5e-3 if is_fp8 else 1e-3
    peer = CUBLAS_LT if is_fp8 else CUBLAS
    return Row(f"gemm {dtype} {m}x{n}x{k}", "gemm", operands, peer, product, slack, 2 * m * n * k)


def gemm_rows() -> Iterator[Row]:
    for m in (1024, 2048, 4096, 8192, 16294):
        yield gemm(m)
    plain = replace(gemm(4096), peer=OUR_GEMM)
    with_bias = {**plain.operands, "bias": Operand("f16", (2048,))}
    yield replace(
        plain,
        name="example bias+relu",
        kernel="gemm_bias_relu",
        operands=with_bias,
        reference=lambda t: (product(t) + t["bias"]).relu(),
    )
    yield replace(
        plain,
        name="example b[K,N]",
        kernel="gemm_kn",
        operands={**plain.operands, "b": Operand("f16", (4096, 2048))},
        reference=lambda t: t["a"].float() @ t["b"].float(),
    )

    served = (1, 2, 4, 5, 6, 8, 15, 16, 17, 25, 32, 34, 63, 64, 93, 128, 172, 289, 492, 952, 969)
    served_large = (8828, 11006, 11938, 12251, 12853, 14915, 15813, 16294)
    sizes = (*served, *served_large)
    yield from (replace(gemm(m), name=f"served M={m}", family="served") for m in sizes)
    yield from (replace(gemm(m), name=f"triton M={m}", family="triton", peer=TRITON) for m in sizes)
    for m in sizes:
        yield replace(gemm(m), name=f"no_overlap M={m}", family="no_overlap", settings="overlap=0")
    for m in sizes:
        yield replace(gemm(m), name=f"invariant M={m}", family="invariant", settings="invariant")
    yield from (replace(gemm(m), name=f"untuned M={m}") for m in (3, 48, 200, 700, 3000, 10000))
    for name, m, n, k in layer_shapes():
        yield replace(gemm(m, n, k, "bf16"), name=f"layer {name} M={m}", family="layers")
    yield from (gemm(n, n, n, "bf16") for n in (4096, 8192))
    yield gemm(2048, 11008, 4096, "bf16")
    yield gemm(1000, 3000, 5000, "bf16")
    yield (fp8 := gemm(4096, 4096, 4096, "e4m3"))
    fast = Peer("cuBLASLt", lambda t: scaled_mm(t, fast_accum=True))
    yield replace(fp8, name=f"{fp8.name} fast_accum", peer=fast, slack=0.05, settings="fast_accum=1")
    yield replace(gemm(4096), name="portable M=4096", settings="portable")
    yield replace(
        plain,
        name="epilogue bias+gelu",
        kernel="gemm_gelu",
        operands=with_bias,
        reference=lambda t: functional.gelu(product(t) + t["bias"], approximate="tanh"),
    )


def prelu(shape: tuple[int, ...], dtype: str) -> Row:
    operands = {"x": Operand(dtype, shape), "weight": Operand(dtype, shape[1:2]), "out": Operand(dtype, shape)}
    name = f"prelu {dtype} {label(shape)}"
    return Row(name, "prelu", operands, COPY, lambda t: functional.prelu(t["x"], t["weight"]))


def pointwise_rows() -> Iterator[Row]:
    shapes = (256, 64, 112, 112), (256, 512, 14, 14), (1024, 2048, 7, 7), (32768, 4096)
    yield from (prelu(shape, dtype) for dtype in ("f16", "f32") for shape in shapes)
    square = Operand("f16", (8192, 8192))
    dense_add = Peer("dense add", lambda t: lambda: torch.add(t["x"], t["y"].T, out=t["out"]))
    for name, y, peer in (
        ("broadcast", Operand("f16", (8192,)), COPY),
        ("transposed", square._replace(transposed=True), dense_add),
    ):
        operands = {"x": square, "y": y, "out": square}
        yield Row(f"add {name}", "add", operands, peer, lambda t: t["x"] + t["y"])
    for shape in shapes:
        yield replace(prelu(shape, "f16"), name=f"opencl prelu {label(shape)}", on_opencl=True)


def softmax(shape: tuple[int, int]) -> Row:
    operands = dict.fromkeys(("x", "out"), Operand("f16", shape))
    return Row(f"softmax {label(shape)}", "softmax", operands, COPY, lambda t: t["x"].float().softmax(-1))


def layer_norm(shape: tuple[int, int]) -> Row:
    def reference(t: Tensors) -> torch.Tensor:
        return functional.layer_norm(t["x"].float(), shape[1:], t["weight"].float(), t["bias"].float())

    operands = {**softmax(shape).operands, **dict.fromkeys(("weight", "bias"), Operand("f16", shape[1:]))}
    return Row(f"layer_norm {label(shape)}", "layer_norm", operands, COPY, reference, slack=1e-5)


def row_rows() -> Iterator[Row]:
    shapes = (32768, 4096), (2048, 50257), (131072, 768), (32768, 4097), (4096, 32768)
    yield from map(softmax, shapes)
    yield from map(layer_norm, shapes)


def attention(shape: tuple[int, int, int, int], causal: bool, backend: SDPBackend = SDPBackend.CUDNN_ATTENTION) -> Row:
    def run(t: Tensors, dtype: torch.dtype) -> torch.Tensor:
        q, k, v = (t[name].to(dtype).view(shape) for name in "qkv")
        return functional.scaled_dot_product_attention(q, k, v, is_causal=causal)

    def peer(t: Tensors) -> Work:
        def work() -> object:
            with sdpa_kernel(backend if t["q"].is_cuda else SDPBackend.MATH):
                return run(t, torch.float16)

        return work

    is_cudnn = backend == SDPBackend.CUDNN_ATTENTION
    return Row(
        f"attention {label(shape)}{' causal' * causal}{'' if is_cudnn else ' FA2'}",
        "attention",
        dict.fromkeys(("q", "k", "v", "out"), Operand("f16", shape)),
        Peer("cuDNN" if is_cudnn else "FA2", peer),
        lambda t: run(t, torch.float32).reshape(t["out"].shape),
        slack=0.03,  # the weights are rounded to f16, and the first causal rows are far above the RMS
        flops=4 * math.prod(shape) * shape[2] / (1 + causal),
        settings=f"causal={causal:d}",
    )


def with_lengths(row: Row) -> Row:
    """The same work, with the keys' count given at run time. The peer is the same call without it."""
    batch, _, keys, _ = row.operands["k"].shape

    def plain(t: Tensors) -> Work:
        return Call(row.kernel, "cuda", {name: t[name] for name in row.operands}, row.settings)

    def prepare(t: Tensors) -> None:
        t["lengths"].fill_(keys)

    operands = {**row.operands, "lengths": Operand("i32", (batch,), below=keys)}
    return replace(row, name=f"{row.name} lengths", operands=operands, peer=Peer("without", plain), prepare=prepare)


def example_attention(shape: tuple[int, int, int, int], causal: bool) -> Row:
    row = attention(shape, causal)
    operands = dict.fromkeys(row.operands, Operand("f16", (shape[0] * shape[1], *shape[2:])))
    settings = f"{row.settings} head={shape[3]}"
    return replace(row, name=f"example {row.name}", kernel="attention_example", operands=operands, settings=settings)


def decoding(cache: tuple[int, int, int, int], group: int) -> Row:
    def reference(t: Tensors) -> torch.Tensor:
        q = t["q"].float().view(*cache[:2], group, -1)
        weights = (q @ t["k"].float().mT / math.sqrt(cache[3])).softmax(-1)
        return (weights @ t["v"].float()).view(t["q"].shape)

    # Copying the keys moves as many bytes as reading the keys and the values.
    peer = copy_peer(lambda t: (t["k"], torch.empty_like(t["k"])))
    query = Operand("f16", (cache[0], cache[1] * group, 1, cache[3]))
    operands = {"q": query, "k": Operand("f16", cache), "v": Operand("f16", cache), "out": query}
    name = f"decoding {label(cache)} groups of {group}"
    return Row(name, "attention", operands, peer, reference, slack=0.005)


def attention_rows() -> Iterator[Row]:
    shapes, backends = ((4, 16, 4096, 128), (4, 32, 4096, 64)), (SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION)
    yield from (example_attention(shape, causal) for shape in shapes for causal in (False, True))
    for backend in backends:
        yield from (attention(shape, causal, backend) for shape in shapes for causal in (False, True))
    yield from (attention((16, 16, 1024, 128), causal) for causal in (False, True))
    yield with_lengths(attention(shapes[0], False))
    yield from (decoding((32, 8, 8192, 128), group) for group in (1, 4))


def rotary(tokens: int, heads: int, head: int) -> Row:
    def reference(t: Tensors) -> torch.Tensor:
        (re, im), c, s = t["x"].float().chunk(2, -1), t["cos"][:, None], t["sin"][:, None]
        return torch.cat((re * c - im * s, im * c + re * s), -1)

    x, angles = Operand("f16", (tokens, heads, head)), Operand("f32", (tokens, head // 2))
    operands = {"x": x, "cos": angles, "sin": angles, "out": x}
    return Row(f"rotary {label(x.shape)}", "rotary", operands, in_triton("rotary"), reference, slack=1e-5)


def cross_entropy(rows: int, classes: int) -> Row:
    def reference(t: Tensors) -> torch.Tensor:
        gradient = t["logits"].float().softmax(-1)
        gradient[torch.arange(rows), t["targets"].long()] -= 1
        return gradient

    logits, targets = Operand("bf16", (rows, classes)), Operand("i32", (rows,), below=classes)
    operands = {"logits": logits, "targets": targets, "loss": Operand("f32", (rows,)), "out": logits}
    name = f"cross_entropy {label(logits.shape)}"
    return Row(name, "cross_entropy", operands, in_triton("cross_entropy"), reference)


def gemm_int4(m: int, n: int, k: int) -> Row:
    def reference(t: Tensors) -> torch.Tensor:
        packed = t["packed"].view(n, -1, 64)
        weights = (torch.cat((packed & 15, packed >> 4), -1).half() - 8) * t["scales"][..., None]
        return t["a"].float() @ weights.view(n, k).float().T

    operands = {
        "a": Operand("f16", (m, k)),
        "packed": Operand("u8", (n, k // 2), below=256),
        "scales": Operand("f16", (n, k // 128)),
        "out": Operand("f16", (m, n)),
    }
    name = f"gemm_int4 {m}x{n}x{k}"
    return Row(name, "gemm_int4", operands, in_triton("gemm_int4"), reference, 1e-3, 2 * m * n * k)


def selective_scan(batch: int, channels: int, time: int, states: int = 16) -> Row:
    def reference(t: Tensors) -> torch.Tensor:
        steps, rate = functional.softplus(t["delta"].float())[..., None], -t["a_log"].exp()
        inputs, b, c = steps * t["x"][..., None], t["b"].float()[:, :, None], t["c"].float()[:, :, None]
        h, outs = torch.zeros_like(rate), []
        for n in range(time):
            h = (steps[:, :, n] * rate).exp() * h + inputs[:, :, n] * b[:, n]
            outs.append((h * c[:, n]).sum(-1))
        return torch.stack(outs, -1)

    x, b = Operand("bf16", (batch, channels, time)), Operand("bf16", (batch, time, states))
    operands = {"x": x, "delta": x, "a_log": Operand("f32", (channels, states)), "b": b, "c": b, "out": x}
    peer = in_triton("selective_scan", "triton_scans")
    return Row(f"selective_scan {label(x.shape)}", "selective_scan", operands, peer, reference, slack=1e-3)


def top_k_sample(rows: int, tokens: int, k: int = 50) -> Iterator[Row]:
    def reference(t: Tensors) -> torch.Tensor:
        values, places = t["logits"].topk(k)
        return places.gather(1, (values + t["noise"]).argmax(1, keepdim=True))[:, 0]

    logits = Operand("f32", (rows, tokens))
    operands = {"logits": logits, "noise": Operand("f32", (rows, k)), "out": Operand("i32", (rows,))}
    for peer in in_triton("top_k_sample", "triton_scans"), Peer("PyTorch", lambda t: lambda: reference(t)):
        yield Row(f"top_k_sample {label(logits.shape)} beside {peer.name}", "top_k_sample", operands, peer, reference)


def example_rows() -> Iterator[Row]:
    rows = (
        rotary(16384, 32, 128),
        *(cross_entropy(2048, classes) for classes in (32000, 50257, 128256)),
        *(gemm_int4(m, 11008, 4096) for m in (16, 2048)),
    )
    yield from (replace(row, family="examples") for row in rows)
    yield selective_scan(8, 2048, 2048)
    yield from top_k_sample(64, 128256)


def all_rows() -> list[Row]:
    return sorted(
        [*gemm_rows(), *pointwise_rows(), *row_rows(), *attention_rows(), *example_rows()],
        key=lambda row: row.on_opencl,
    )


def rehearsal_rows() -> list[Row]:
    """One of each kind, small enough for the CPU."""
    small, heads = prelu((8, 16, 7, 7), "f16"), (1, 2, 256, 128)
    return [
        gemm(200, 256, 128),
        small,
        replace(small, name="opencl prelu", on_opencl=True),
        softmax((8, 1000)),
        replace(selective_scan(1, 8, 32), peer=COPY),
        list(top_k_sample(2, 5000, 5))[-1],
        layer_norm((8, 1000)),
        attention(heads, True),
        example_attention(heads, False),
        decoding(heads, 4),
    ]
