"""A 3x3 convolution with padding 1 as an implicit GEMM. x is NHWC and w is [out, 3, 3, in]: torch's channels_last."""

from typing import Any

import torch

import tandem as td

from .common import Case, Maker, Result, calling


def kernel(x_ref: td.Ref, w_ref: td.Ref, out_ref: td.Ref, acc: td.Ref) -> None:
    step = td.program_id(4)
    with td.when(td.is_first(step)):
        acc[...] = 0
    acc[...] += x_ref[...].reshape(acc.shape[0], -1) @ w_ref[...].T
    with td.when(td.is_last(step)):
        out_ref[...] = acc[...].astype(out_ref.dtype).reshape(out_ref.shape)


@td.jit
def conv(x: td.Operand, w: td.Operand, *, th: int = 8, tw: int = 16, bn: int = 256, bc: int = 64) -> Any:
    (batch, height, width, channels), filters = x.shape, w.shape[0]
    pieces = td.cdiv(channels, bc)  # a step is one tap of one piece of the channels
    return td.pallas_call(
        kernel,
        out_shape=td.ShapeDtypeStruct((batch, height, width, filters), x.dtype),
        grid=(batch, td.cdiv(height, th), td.cdiv(width, tw), td.cdiv(filters, bn), 9 * pieces),
        dimension_semantics=("parallel",) * 4 + ("sequential",),
        in_specs=[
            td.BlockSpec(
                (None, td.Element(th, (1, 1)), td.Element(tw, (1, 1)), bc),
                lambda b, y, x, j, s: (b, y * th + s % 9 // 3, x * tw + s % 3, s // 9),
                fill=0,
            ),
            td.BlockSpec((bn, None, None, bc), lambda b, y, x, j, s: (j, s % 9 // 3, s % 3, s // 9)),
        ],
        out_specs=td.BlockSpec((None, th, tw, bn), lambda b, y, x, j, s: (b, y, x, j)),
        scratch_shapes=[td.Scratch((th * tw, bn), td.float32)],
    )(x, w)


def case(make: Maker, full: bool) -> Case:
    batch, height, width, channels, filters = (32, 64, 64, 256, 256) if full else (2, 11, 19, 72, 40)
    x, w = make.normal(batch, height, width, channels), make.normal(filters, 3, 3, channels, scale=channels**-0.5)
    torch.backends.cudnn.benchmark = True

    def conv2d(x: torch.Tensor, w: torch.Tensor) -> Result:
        return torch.conv2d(x.permute(0, 3, 1, 2), w.permute(0, 3, 1, 2), padding=1).permute(0, 2, 3, 1)

    configs = [dict(th=8, tw=16, bn=256), dict(th=2, tw=64, bn=256), dict(th=1, tw=64, bn=256)]
    return Case(calling(conv, x, w), configs, {"cudnn": lambda: conv2d(x, w)}, lambda: conv2d(x.float(), w.float()))
