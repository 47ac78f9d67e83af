"""The rows for a language model's ops: attention's backward, long caches, scaled and grouped GEMMs, and invariance."""

import math
from collections.abc import Iterator
from dataclasses import replace

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from bench.gpu.calls import Call, Tensors
from bench.gpu.rows import Operand, Peer, Row, Work, attention, decoding, label

Shape = tuple[int, int, int, int]
SCALE_BLOCK = 128


def backward(shape: Shape, causal: bool) -> Row:
    def differentiate(t: Tensors, dtype: torch.dtype, backend: SDPBackend) -> Work:
        leaves = [t[name].detach().to(dtype).requires_grad_() for name in "qkv"]
        with sdpa_kernel(backend):
            out = functional.scaled_dot_product_attention(*leaves, is_causal=causal)
        grad = t["grad"].to(dtype)
        return lambda: torch.autograd.grad(out, leaves, grad, retain_graph=True)

    def reference(t: Tensors) -> torch.Tensor:
        gradients = differentiate(t, torch.float32, SDPBackend.EFFICIENT_ATTENTION)()
        assert isinstance(gradients, tuple)
        dk: torch.Tensor = gradients[1]
        return dk

    def forward(t: Tensors) -> None:
        inputs = {name: t[name] for name in ("q", "k", "v", "lse")}
        Call("attention_with_lse", "cuda", inputs | {"out": t["o"]}, f"causal={causal:d}")()

    operands = dict.fromkeys(("q", "k", "v", "o", "grad", "dq", "dk", "dv"), Operand("f16", shape))
    return Row(
        f"backward {label(shape)}{' causal' * causal}",
        "attention_backward",
        operands | {"lse": Operand("f32", shape[:3])},
        Peer("cuDNN", lambda t: differentiate(t, torch.float16, SDPBackend.CUDNN_ATTENTION)),
        reference,
        slack=0.05,  # as for the forward pass
        flops=10 * math.prod(shape) * shape[2] / (1 + causal),
        settings=f"causal={causal:d}",
        checked="dk",
        prepare=forward,
    )


def long_decoding(cache: Shape, group: int) -> Row:
    def peer(t: Tensors) -> Work:
        def work() -> object:
            with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
                return functional.scaled_dot_product_attention(t["q"], t["k"], t["v"], enable_gqa=group > 1)

        return work

    row = decoding(cache, group)
    return replace(row, name=f"long {row.name}", peer=Peer("cuDNN", peer))


def paged(row: Row, page: int) -> Row:
    """The same cache, in pages that lie in order."""
    batch, heads, keys, head = row.operands["k"].shape
    pages = Operand("f16", (batch * keys // page, heads, page, head))

    def reference(t: Tensors) -> torch.Tensor:
        caches = {name: t[name].view(batch, -1, heads, page, head).transpose(1, 2).flatten(2, 3) for name in "kv"}
        return row.reference({**t, **caches})

    return replace(
        row,
        name=f"{row.name}, pages of {page}",
        operands={**row.operands, "k": pages, "v": pages, "table": Operand("i32", (batch, keys // page))},
        reference=reference,
        prepare=lambda t: t["table"].view(-1).copy_(torch.arange(len(t["k"]))),
    )


def invariant(row: Row) -> Row:
    default = Peer("default", lambda t: Call(row.kernel, "cuda", t, row.settings))
    return replace(row, name=f"invariant {row.name}", peer=default, settings=f"{row.settings} invariant")


def scaled_gemm(m: int, n: int, k: int) -> Row:
    def reference(t: Tensors) -> torch.Tensor:
        a = t["a"].float() * t["a_scale"].repeat_interleave(SCALE_BLOCK, 1)
        b = t["b"].float() * t["b_scale"].repeat_interleave(SCALE_BLOCK, 0).repeat_interleave(SCALE_BLOCK, 1)
        return a @ b.T

    def peer(t: Tensors) -> Work:
        return lambda: torch._scaled_mm(t["a"], t["b"].T, t["a_scale"], t["b_scale"].T, out_dtype=torch.bfloat16)

    operands = {
        "a": Operand("e4m3", (m, k)),
        "b": Operand("e4m3", (n, k)),
        "a_scale": Operand("f32", (m, k // SCALE_BLOCK), transposed=True),
        "b_scale": Operand("f32", (n // SCALE_BLOCK, k // SCALE_BLOCK)),
        "out": Operand("bf16", (m, n)),
    }
    name = f"scaled_gemm {m}x{n}x{k}"
    return Row(name, "scaled_gemm", operands, Peer("cuBLASLt", peer), reference, 0.01, 2 * m * n * k)


def experts(tokens: int, count: int, top: int, n: int, k: int) -> Row:
    def route(t: Tensors) -> None:
        chosen = torch.rand(tokens, count).topk(top).indices.flatten()
        t["out_rows"].copy_(chosen.argsort(stable=True))
        t["a_rows"].copy_(t["out_rows"] // top)
        t["group_ends"].copy_(chosen.bincount(minlength=count).cumsum(0))

    def reference(t: Tensors) -> torch.Tensor:
        groups = t["a"][t["a_rows"]].float().tensor_split(t["group_ends"][:-1].tolist())
        product = torch.cat([rows @ weights.float().T for rows, weights in zip(groups, t["b"], strict=True)])
        return product[t["out_rows"].argsort()] * t["scale"][:, None]

    def in_triton(block: tuple[int, int, int], t: Tensors) -> Work:
        from bench.gpu import triton_experts

        return triton_experts.bind(t, *block)

    rows = Operand("i32", (tokens * top,))
    operands = {
        "a": Operand("bf16", (tokens, k)),
        "b": Operand("bf16", (count, n, k)),
        "group_ends": Operand("i32", (count,)),
        "a_rows": rows,
        "out_rows": rows,
        "scale": Operand("f32", rows.shape),
        "out": Operand("bf16", (tokens * top, n)),
    }
    peer = Peer("Triton", lambda t: in_triton((128, 256, 8), t), lambda t: in_triton((64, 128, 4), t))
    name = f"grouped_gemm {tokens}x{n}x{k}, {top} of {count}"
    return Row(name, "grouped_gemm", operands, peer, reference, 1e-3, 2 * tokens * top * n * k, prepare=route)


def llm_rows() -> Iterator[Row]:
    for shape in (4, 16, 4096, 128), (4, 32, 4096, 64):
        yield from (backward(shape, causal) for causal in (False, True))
    yield from (long_decoding((1, heads, 32768, 128), 32 // heads) for heads in (8, 32))
    yield from (scaled_gemm(m, 7168, 2048) for m in (4096, 64))
    yield from (experts(tokens, 16, 4, 2048, 4096) for tokens in (4096, 64))

    prompts = (16, 16, 1024, 128), (8, 16, 2048, 128), (8, 32, 2048, 64)
    yield from (invariant(attention(shape, causal=True)) for shape in prompts)
    steps = [decoding((batch, 8, 2048, 128), 4) for batch in (1, 32)]
    yield from map(invariant, [*steps, paged(steps[1], 16)])
