"""Triton's ops give what they give on a GPU, in every mode."""

import math

import pytest
from triton_support import MODES, run, tl, torch, triton
from triton_support import mode as mode

import tandem as td

libdevice = pytest.importorskip("triton.language.extra.libdevice")
pytestmark = pytest.mark.parametrize("mode", MODES, indirect=True)


@triton.jit
def _matmul(a, b, c, M, N, K, stride_am, stride_bk, BLOCK: tl.constexpr):
    rows, columns = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    k = tl.arange(0, BLOCK)
    a += (rows % M)[:, None] * stride_am + k[None, :]
    b += k[:, None] * stride_bk + columns[None, :]
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for start in range(0, K, BLOCK):
        x = tl.load(a, mask=k[None, :] < K - start, other=0)
        total += tl.dot(x, tl.load(b, mask=(k[:, None] < K - start) & (columns[None, :] < N), other=0))
        a += BLOCK
        b += BLOCK * stride_bk
    tl.store(c + rows[:, None] * N + columns[None, :], total, mask=(rows[:, None] < M) & (columns[None, :] < N))


def test_a_ragged_matmul_of_views_at_any_offset(mode):
    for first in 0, 8, 8, 3:
        a = torch.randint(-4, 4, (40, 64), device="cuda").half()[:, first : first + 50]
        b, c = torch.randint(-4, 4, (50, 24), device="cuda").half(), torch.empty(40, 24, device="cuda")
        _matmul[2, 1](a, b, c, 40, 24, 50, 64, 24, BLOCK=32)
        assert torch.equal(c, a.float() @ b.float())


@triton.jit
def _numbers(x, n, floats, integers, big):
    i = tl.arange(0, 4)
    a, u = tl.load(x + i), tl.load(n + i).to(tl.uint32)
    tl.store(floats + i, tl.maximum(a, 0.5))
    tl.store(floats + 4 + i, tl.maximum(a, 0.5, propagate_nan=tl.PropagateNan.ALL))
    tl.store(floats + 8 + i, tl.where(i < 2, tl.max(a), tl.min(a * float("nan"))))
    tl.store(floats + 12 + i, tl.where(i == 0, 0, a).to(tl.float8e4nv).to(tl.float32))
    tl.store(floats + 16 + i, tl.where(i == 0, 0, a).to(tl.bfloat16, fp_downcast_rounding="rtz").to(tl.float32))
    tl.store(integers + i, u // 3)
    tl.store(integers + 4 + i, (u >> 30) + (u > big))
    tl.store(integers + 8 + i, tl.load(n + i) // 2 * 10 + tl.load(n + i) % 2)


def test_unsigned_ops_nan_and_rounding(mode):
    x, n = [math.nan, 1.007, -3, 1000], [-7, 7, 0, -2]
    floats, integers = torch.zeros(5, 4, device="cuda"), torch.zeros(3, 4, dtype=torch.int64, device="cuda")
    _numbers[(1,)](torch.tensor(x).cuda(), torch.tensor(n, dtype=torch.int32).cuda(), floats, integers, 2**32 - 5)
    nan = math.nan
    expected = [[0.5, 1.007, 0.5, 1000], [nan, 1.007, 0.5, 1000], [1000, 1000, nan, nan], [0, 1, -3, 448]]
    torch.testing.assert_close(floats.cpu(), torch.tensor([*expected, [0, 1, -3, 1000]]), equal_nan=True)
    assert integers.tolist() == [[k % 2**32 // 3 for k in n], [3, 0, 0, 4], [-31, 31, 0, -10]]


@triton.jit(do_not_specialize=["divisor"])
def _divide(x, divisor, out):
    i = tl.arange(0, 64)
    tl.store(out + i, tl.load(x + i) // divisor)
    tl.store(out + 64 + i, tl.load(x + i) % divisor)


def test_division_by_an_argument_of_any_sign(mode):
    ends = [0, 1, -1, 2**31 - 1, -(2**31), 2**31 - 2, 1 - 2**31, 2**30]
    x = torch.cat([torch.tensor(ends), torch.randint(-(2**31), 2**31, (56,))]).cuda()
    for divisor in [*ends[1:], 2, 3, -7, 641, 4096, 2**30 + 1, *x[-8:].tolist()]:
        expected = torch.cat([x.div(divisor, rounding_mode="trunc"), x.fmod(divisor)]).int()
        assert torch.equal(run(_divide, x.int(), divisor, out=(128, torch.int32)), expected)


@triton.jit
def _philox(out):
    zero = tl.zeros((1,), tl.uint32)
    tl.store(out + tl.arange(0, 1), tl.philox(0, zero, zero, zero, zero)[0])


@triton.jit
def _square(x, out, PRECISION: tl.constexpr):
    at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    tl.store(out + at, tl.dot(tl.load(x + at), tl.load(x + at), input_precision=PRECISION))


def test_philox_and_tf32(mode):
    assert run(_philox, out=(1, torch.int32)).item() == 0x6627E8D5
    x = torch.eye(16).cuda() * (1 + 2**-11)
    assert [run(_square, x, out=256, PRECISION=each)[0].item() for each in (None, "ieee")] == [1, (1 + 2**-11) ** 2]


@triton.jit
def _compose(a1, b1, a2, b2):
    if a2 == 0:
        return a2, b2
    return a1 * a2, b1 * a2 + b2


@triton.jit
def _collectives(x, out):
    i = tl.arange(0, 16)
    a, b = tl.load(x + i) % 3, tl.load(x + i)
    tl.store(out + i, tl.associative_scan((a, b), 0, _compose)[1])
    tl.store(out + 16 + i, tl.cumsum(b, reverse=True))
    tl.store(out + 32 + i, tl.gather(b, 15 - i, 0) + 100 * tl.argmax(b, 0))
    tl.store(out + 48 + i, tl.histogram(b, 16))


def test_scans_reductions_and_gathers(mode):
    x = torch.randint(16, (16,), dtype=torch.int32, device="cuda")
    state = 0
    recurrence = [state := state * (b % 3) + b for b in x.tolist()]
    others = x.flip(0).cumsum(0).flip(0), x.flip(0) + 100 * x.argmax(), x.bincount(minlength=16)
    assert run(_collectives, x, out=(64, torch.int32)).tolist() == recurrence + torch.cat(others).tolist()


@triton.jit
def _flip(x, out):
    tl.store(out + tl.arange(0, 512), tl.flip(tl.load(x + tl.arange(0, 512)), 0))
    tl.store(out + 512 + tl.arange(0, 8), tl.sort(tl.load(x + tl.arange(0, 8))))


def test_a_tile_with_an_axis_for_each_bit(mode):
    x = torch.randn(512, device="cuda")
    assert torch.equal(run(_flip, x, out=520), torch.cat([x.flip(0), x[:8].sort().values]))


@triton.jit
def _collatz(first, second, out):
    program = tl.program_id(0)
    if program > 1:
        if program == 3:
            return
        out += 1
    n = tl.load((first if program % 2 else second) + program // 2)
    steps = 0
    while n != 1:
        n = 3 * n + 1 if n % 2 else n // 2
        steps += 1
    for _ in range(program, 0, -1):
        steps += 1000
    tl.store(out + program, steps)


def test_early_returns_loops_and_chosen_pointers(mode):
    first, second = torch.tensor([27, 5]).cuda(), torch.tensor([6, 1, 7]).cuda()
    assert run(_collatz, first, second, out=(6, torch.int32), grid=5).tolist() == [8, 1111, 0, 2000, 0, 4016]


@triton.jit
def _atomics(x, out):
    value = tl.load(x + tl.program_id(0))
    tl.atomic_max(out, value)
    tl.atomic_min(out + 1, value)
    tl.atomic_add(out + 2, value)


@triton.jit
def _in_place(x, same, as_bytes):
    i = tl.arange(0, 4)
    tl.store(x + i, tl.load(x + i) + 256)
    tl.store(as_bytes + 4 * i, 7)
    tl.store(same + i, tl.load(same + i) * 2)


def test_atomics_of_floats_and_arguments_that_share_memory(mode):
    out = torch.tensor([-9.0, 9, 0], device="cuda")
    _atomics[(4,)](torch.tensor([-2.0, -1, -8, -4]).cuda(), out)
    assert out.tolist() == [-1, -8, -15]
    x = torch.zeros(4, dtype=torch.int32, device="cuda")
    _in_place[(1,)](x, x.clone(), x.clone().view(torch.uint8))
    _in_place[(1,)](x, x, x.view(torch.uint8))
    assert x.tolist() == [2 * (512 + 7)] * 4


@triton.jit
def _locked_sum(lock, out):
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(out + tl.arange(0, 512), tl.load(out + tl.arange(0, 512)) + 1)
    tl.atomic_xchg(lock, 0)


def test_a_lock_orders_plain_accesses(mode):
    programs = 2000 if mode == "cuda" else 3
    lock = torch.zeros(1, dtype=torch.int32, device="cuda")
    assert run(_locked_sum, lock, out=512, grid=programs).tolist() == [programs] * 512


@triton.jit
def _double_each(table):
    at = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float32)) + tl.arange(0, 4)
    tl.store(at, 2 * tl.load(at))


def test_a_table_of_pointers(mode):
    tensors = [torch.full((6,), float(n), device="cuda") for n in range(70)]
    _double_each[(70,)](torch.tensor([x[1:].data_ptr() for x in tensors], device="cuda"))
    assert [x.tolist() for x in tensors] == [[n, *[2 * n] * 4, n] for n in range(70)]


@triton.jit
def _next_addresses(table, out):
    i = tl.arange(0, 2)
    tl.store(out + i, tl.load(table + i).to(tl.pi32_t) + 1)


def test_an_address_that_is_never_followed_may_be_any_integer(mode):
    assert run(_next_addresses, torch.tensor([-7, 2**60 + 1]).cuda(), out=(2, torch.int64)).tolist() == [-3, 2**60 + 5]


@triton.jit
def _sum_all(tensors, numbers, out):
    total = 0.0
    for n in tl.static_range(len(tensors)):
        total += tl.load(tensors[n]) * numbers[2 * n] + numbers[2 * n + 1]
    tl.store(out, total)


def test_fifty_arrays_and_a_hundred_numbers(mode):
    tensors = tuple(torch.tensor([float(n)]).cuda() for n in range(50))
    assert run(_sum_all, tensors, (2.0, 3.0) * 50, out=1).item() == 2 * sum(range(50)) + 150


@triton.jit
def _transpose(source, out, M, N):
    target = tl.make_tensor_descriptor(out, [N, M], [M, 1], [16, 16])
    target.store([0, tl.program_id(0) * 16], source.load([tl.program_id(0) * 16, 0]).T)


def test_descriptors(mode):
    from triton.tools.tensor_descriptor import TensorDescriptor

    x, out = torch.randn(20, 12, device="cuda"), torch.empty(12, 20, device="cuda")
    _transpose[(2,)](TensorDescriptor.from_tensor(x, [16, 16]), out, 20, 12)
    assert torch.equal(out, x.T)


_FUNCTIONS = {
    "asinh": torch.asinh, "atanh": torch.atanh, "atan": torch.atan, "lgamma": torch.lgamma, "erfinv": torch.erfinv,
    "normcdf": torch.special.ndtr, "tanh": torch.tanh, "cbrt": lambda x: x.sign() * x.abs() ** (1 / 3),
    "tgamma": lambda x: x.sign() * x.lgamma().exp(), "cospi": lambda x: (math.pi * x).cos(),
    "round": lambda x: x.sign() * (x.abs() + 0.5).floor(), "logb": lambda x: x.abs().log2().floor(),
}  # fmt: skip


@triton.jit
def _externals(x, out, NAMES: tl.constexpr):
    i = tl.arange(0, 64)
    for n in tl.static_range(len(NAMES)):
        tl.store(out + 64 * n + i, getattr(libdevice, NAMES[n])(tl.load(x + i)))


def test_libdevice(mode):
    x = torch.linspace(-0.99, 0.99, 64, device="cuda")
    expected = torch.cat([function(x.double()) for function in _FUNCTIONS.values()]).float()
    actual = run(_externals, x, out=len(expected), NAMES=tuple(_FUNCTIONS))
    torch.testing.assert_close(actual, expected, rtol=1e-6, atol=1e-8)


def test_tanh_keeps_its_bound_and_its_limits(mode):
    x = torch.cat([torch.logspace(-20, 1.3, 58), torch.tensor([0.624, 0.626, -0.0, -100, math.inf, math.nan])]).cuda()
    actual = run(_externals, x, out=64, NAMES=("tanh",))
    torch.testing.assert_close(actual, x.double().tanh().float(), rtol=3e-7, atol=0, equal_nan=True)
    assert actual[-4].signbit() and actual[-3:-1].tolist() == [-1, 1]


@triton.jit
def _assembly(x, out, TEXT: tl.constexpr, PACK: tl.constexpr):
    i = tl.arange(0, 4)
    result = tl.inline_asm_elementwise(TEXT, "=r,r", [tl.load(x + i)], out.dtype.element_ty, True, PACK)
    tl.store(out + i, result)


@pytest.mark.parametrize(
    ("text", "dtype", "expected"),
    [
        ("{.reg .pred p; setp.gt.f32 p, $1, 2.; @p neg.f32 $0, $1; @!p mov.f32 $0, 9.;}", "float32", [9, 9, -3, -4]),
        ("mul.f16x2 $0, $1, $1;", "float16", [1, 4, 9, 16]),
        ("prmt.b32 $0, $1, 0, 0x4012; lop3.b32 $0, $0, 0x0f0f0f0f, 0x10101010, 0xea;", "uint8", [19, 18, 17, 16]),
    ],
)  # fmt: skip
def test_inline_ptx(mode, text, dtype, expected):
    x = torch.tensor([1, 2, 3, 4], dtype=getattr(torch, dtype), device="cuda")
    assert run(_assembly, x, out=(4, x.dtype), TEXT=text, PACK=4 // x.element_size()).tolist() == expected


def test_what_cannot_be_translated_is_refused_by_name_and_line(mode):
    with pytest.raises(td.UnsupportedError, match=r"test_triton_meaning\.py:\d+: .*shfl\.sync"):
        run(_assembly, torch.ones(4).cuda(), out=4, TEXT="shfl.sync.bfly.b32 $0, $1, 1, 31, -1;", PACK=1)
