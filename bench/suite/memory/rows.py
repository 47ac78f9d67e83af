"""Kernels that work a row at a time: norms, quantisation, routing and sampling."""

from typing import Any

import tandem as td

F32, FP8, FP8_MAX = td.float32, td.float8_e4m3fn, 448.0


@td.jit
def add_rmsnorm_quant(x: td.Operand, residual: td.Operand, w: td.Operand, *, eps: float = 1e-6) -> Any:
    """Gives the new residual, its norm in fp8, and a scale for each token."""
    m, n = x.shape

    def kernel(
        x_ref: td.Ref, res_ref: td.Ref, w_ref: td.Ref, sum_ref: td.Ref, q_ref: td.Ref, scale_ref: td.Ref
    ) -> None:
        h = x_ref[...].astype(F32) + res_ref[...].astype(F32)
        sum_ref[...] = h.astype(sum_ref.dtype)
        y = h * td.rsqrt((h * h).mean(axis=1, keepdims=True) + eps) * w_ref[...].astype(F32)
        scale = td.maximum(td.abs(y).max(axis=1, keepdims=True), 1e-10) / FP8_MAX
        q_ref[...] = td.clip(y / scale, -FP8_MAX, FP8_MAX).astype(FP8)
        scale_ref[...] = scale

    row = td.BlockSpec((1, n), lambda i: (i, 0))
    return td.pallas_call(
        kernel,
        out_shape=[x, td.ShapeDtypeStruct((m, n), FP8), td.ShapeDtypeStruct((m, 1), F32)],
        grid=(m,),
        in_specs=[row, row, td.BlockSpec((n,), lambda i: (0,))],
        out_specs=[row, row, td.BlockSpec((1, 1), lambda i: (i, 0))],
    )(x, residual, w)


@td.jit
def top_p_sample(probs: td.Operand, noise: td.Operand, *, p: float = 0.9, piece: int = 8192) -> None:
    """With no sort: bisect on the bits of the least probability kept, then race exponential `noise`."""
    m, n = probs.shape
    i = td.parallel(m)
    row = td.window(probs, block=(None, td.WHOLE), index=(i, 0), fill=0)
    noise_row = td.window(noise, block=(None, td.WHOLE), index=(i, 0), fill=1)
    token = td.output((m,), td.int64, block=(None,), index=i)

    def part(ref: td.Ref, j: td.Value, other: float) -> td.Value:
        return td.load(ref, td.ds(j * piece, piece), mask=j * piece + td.arange(piece) < n, other=other)

    def next_bit(bit: td.Value, low: td.Value) -> td.Value:
        trial = low | (1 << (29 - bit)).astype(td.int32)

        def add(j: td.Value, mass: td.Value) -> td.Value:
            v = part(row, j, 0)
            return mass + td.where(v >= trial.view(F32), v, 0)

        mass = td.fori_loop(0, td.cdiv(n, piece), add, td.zeros((piece,), F32)).sum()
        return td.where(mass >= p, trial, low)

    least = td.fori_loop(0, 30, next_bit, 0).view(F32)

    def race(j: td.Value, state: Any) -> Any:
        v = part(row, j, 0)
        score = td.where(v >= least, v / part(noise_row, j, 1), -1.0)
        best = score.max()
        return td.maximum(best, state[0]), td.where(best > state[0], j * piece + score.argmax(), state[1])

    token[...] = td.fori_loop(0, td.cdiv(n, piece), race, (-1.0, td.zeros((), td.int64)))[1]


@td.jit
def top_k_pieces(x: td.Operand, *, k: int = 50, piece: int = 4096) -> None:
    """The k best of each piece of a row, in order, by k rounds of argmax. Two calls give a row's top k."""
    m, n = x.shape
    i, j = td.parallel(m), td.parallel(td.cdiv(n, piece))
    left = td.variable(td.window(x, block=(None, piece), index=(i, j), fill=-td.inf)[...])
    shape = (m, td.cdiv(n, piece) * k)
    values = td.output(shape, x.dtype, block=(None, k), index=(i, j))
    places = td.output(shape, td.int64, block=(None, k), index=(i, j))
    for rank in td.loop(0, k):
        v = left[...]
        best = v.argmax()
        values[rank], places[rank] = v.max(), j * piece + best
        left[...] = td.where(td.arange(piece) == best, -td.inf, v)


@td.jit
def top_k(x: td.Operand, *, k: int = 50, piece: int = 4096) -> None:
    """The same, by the language's own op."""
    m, n = x.shape
    i, j = td.parallel(m), td.parallel(td.cdiv(n, piece))
    values, places = td.top_k(td.window(x, block=(None, piece), index=(i, j), fill=-td.inf)[...], k)
    shape = (m, td.cdiv(n, piece) * k)
    td.output(shape, x.dtype, block=(None, k), index=(i, j))[...] = values
    td.output(shape, td.int64, block=(None, k), index=(i, j))[...] = j * piece + places


@td.jit
def sort(x: td.Operand) -> None:
    i, n = td.parallel(x.shape[0]), int(x.shape[1])
    row = td.window(x, block=(None, n), index=(i, 0))[...]
    td.output(x.shape, x.dtype, block=(None, n), index=(i, 0))[...] = td.sort(row)


@td.jit
def bitonic_sort(x: td.Operand) -> None:
    """Sorts rows whose length is a power of two, by reshapes and slices."""
    i, n = td.parallel(x.shape[0]), int(x.shape[1])
    v = td.window(x, block=(None, n), index=(i, 0))[...]
    for stage in range(1, n.bit_length()):
        for gap in (1 << s for s in reversed(range(stage))):
            pairs = v.reshape(n // (2 * gap), 2, gap)
            low, high = pairs.min(axis=1, keepdims=True), pairs.max(axis=1, keepdims=True)
            at = td.arange(n).reshape(pairs.shape)
            v = td.where(((at & gap) == 0) == ((at >> stage & 1) == 0), low, high).reshape(n)
    td.output(x.shape, x.dtype, block=(None, n), index=(i, 0))[...] = v


@td.jit
def cross_entropy(logits: td.Operand, targets: td.Operand) -> None:
    """Each row's loss, and its gradient."""
    m, n = logits.shape
    i = td.parallel(m)
    x = td.window(logits, block=(None, n), index=(i, 0))
    target = td.window(targets, block=(None,), index=i)[...]
    row = x[...].astype(F32)
    top = row.max()
    weights = td.exp_approx(row - top)
    total = weights.sum()
    td.output((m,), F32, block=(None,), index=i)[...] = td.log(total) + top - x[target].astype(F32)
    chances = weights * (1 / total)
    gradient = td.where(td.arange(n) == target, chances - 1, chances)
    td.output((m, n), logits.dtype, block=(None, n), index=(i, 0))[...] = gradient.astype(logits.dtype)


@td.jit
def distillation(student: td.Operand, teacher: td.Operand) -> None:
    """The KL divergence from each of the teacher's rows of logits to the student's, and its gradient."""
    m, n = student.shape
    i = td.parallel(m)

    def log_softmax(logits: td.Operand) -> td.Value:
        x = td.window(logits, block=(None, n), index=(i, 0))[...].astype(F32)
        x -= x.max()
        return x - td.log(td.exp_approx(x).sum())

    log_q, log_p = log_softmax(student), log_softmax(teacher)
    p = td.exp_approx(log_p)
    td.output((m,), F32, block=(None,), index=i)[...] = (p * (log_p - log_q)).sum()
    td.output((m, n), student.dtype, block=(None, n), index=(i, 0))[...] = (td.exp_approx(log_q) - p).astype(
        student.dtype
    )


@td.jit
def group_norm_silu(x: td.Operand, w: td.Operand, b: td.Operand, *, groups: int = 32, eps: float = 1e-5) -> None:
    """As a diffusion model's blocks begin. x is [images, channels, pixels]."""
    images, channels, pixels = x.shape
    i, g, width = td.parallel(images), td.parallel(groups), int(channels) // groups
    spec: dict[str, Any] = dict(block=(None, width, pixels), index=(i, g, 0))
    v = td.window(x, **spec)[...].astype(F32)
    v -= v.mean()
    v *= td.rsqrt((v * v).mean() + eps)
    scale, shift = (td.window(p, block=(width,), index=g)[...].astype(F32)[:, None] for p in (w, b))
    y = v * scale + shift
    td.output(x.shape, x.dtype, **spec)[...] = td.div_approx(y, 1 + td.exp_approx(-y)).astype(x.dtype)
