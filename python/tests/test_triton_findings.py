"""The checked mode on Triton kernels. Each has a planted bug, on a marked line, that a constant switches on."""

import linecache

import pytest
from triton_support import front_end, tl, torch, triton
from triton_support import mode as mode

import tandem as td

pytestmark = pytest.mark.usefixtures("mode")


@triton.jit
def _copy(x, out, n, BUG: tl.constexpr):
    i = tl.program_id(0) * (15 if BUG == "blocks overlap" else 16) + tl.arange(0, 16)
    if BUG == "false assumption":
        tl.assume(n % 16 == 0)  # assertion
    tl.device_assert(n > 100 or BUG != "failed assertion", "n is large")  # assertion
    source = x - 1 if BUG == "negative offset" else x
    value = tl.load(source + i, mask=i < (n + 99 if BUG == "load with no mask" else n))  # load
    tl.store(out + i, value + tl.program_id(0), mask=i < (n + 1 if BUG == "mask off by one" else n))  # store


def copy(bug):
    x = torch.rand(40).cuda()
    if bug == "reads torch.empty":
        x = torch.empty(40, device="cuda")
        x[:30] = 1
    out = torch.empty(39 if bug == "short output" else 40, device="cuda")
    _copy[(2 if bug == "grid rounds down" else 3,)](x, out, 40, bug)
    out.sum()


@triton.jit
def _rows(x, out, n, stride, BUG: tl.constexpr):
    i = tl.arange(0, 16)
    row = x + tl.program_id(0) * stride
    value = tl.load(row + i, mask=i < (n + 2 if BUG == "runs into the gap" else n))  # load
    if BUG == "maximum with no other":
        result = tl.max(value)
    elif BUG == "exponentials of masked lanes":
        result = tl.sum(tl.exp(value))
    elif BUG == "mean over the block":
        result = tl.sum(value) / 16
    else:
        result = tl.sum(value) / n + tl.max(tl.where(i < n, value, -float("inf")))
    tl.store(out + tl.program_id(0), result)


def rows(bug):
    x = -1 - torch.rand(5, 14, device="cuda")
    _rows[(4,)](x[:4, :11], torch.empty(4, device="cuda"), 11, 11 if bug == "shape for a stride" else 14, bug)


@triton.jit
def _accumulate(x, total, lock, BUG: tl.constexpr):
    own = lock + (tl.program_id(0) if BUG == "each takes its own lock" else 0)
    value = tl.load(x + tl.program_id(0))
    tl.atomic_add(total + 1, value)  # atomic
    if BUG != "no lock":
        while tl.atomic_cas(own, 0, 1) == 1:
            pass
    value += tl.load(total)  # shared
    if BUG == "unlocks early":
        tl.atomic_xchg(own, 0)
    tl.store(total, value)  # shared
    if BUG != "unlocks early":
        tl.atomic_xchg(own, 0)


def accumulate(bug):
    total = torch.empty(2, device="cuda")
    total[: 1 if bug == "atomic on torch.empty" else 2] = 0
    _accumulate[(4,)](torch.ones(4).cuda(), total, torch.zeros(4, dtype=torch.int32).cuda(), bug)
    assert total.tolist() == [4, 4]


@triton.jit
def _index(x, out, big, divisor, BUG: tl.constexpr):
    i = tl.program_id(0) * 4 + tl.arange(0, 4)
    hashed = ((i + 1) * big).to(tl.uint32) % 8
    wide = i if BUG == "int32 overflow" else i.to(tl.int64)
    at = wide * big // big // divisor  # arithmetic
    value = tl.load(x + hashed) + tl.load(x + at)  # load
    tl.store(out + i, value)  # store


def index(bug):
    x = torch.rand(16).cuda()
    _index[(2,)](x, x if bug == "gathers in place" else x.clone(), 2**30, 0 if bug == "division by zero" else 2, bug)


BUGS = [
    (copy, "load with no mask", "index-out-of-range", "load", "x"),
    (copy, "negative offset", "index-out-of-range", "load", "x"),
    (copy, "mask off by one", "index-out-of-range", "store", "out"),
    (copy, "short output", "index-out-of-range", "store", "out"),
    (copy, "blocks overlap", "race", "store", "out"),
    (copy, "reads torch.empty", "uninitialized", "load", "x"),
    (copy, "grid rounds down", "unwritten", "store", "out"),
    (copy, "false assumption", "assertion", "assertion", ""),
    (copy, "failed assertion", "assertion", "assertion", ""),
    (rows, "runs into the gap", "outside-tensor", "load", "x"),
    (rows, "shape for a stride", "outside-tensor", "load", "x"),
    (rows, "maximum with no other", "masked-load", "load", "x"),
    (rows, "exponentials of masked lanes", "masked-load", "load", "x"),
    (rows, "mean over the block", "masked-load", "load", "x"),
    (accumulate, "no lock", "race", "shared", "total"),
    (accumulate, "each takes its own lock", "race", "shared", "total"),
    (accumulate, "unlocks early", "race", "shared", "total"),
    (accumulate, "atomic on torch.empty", "uninitialized", "atomic", "total"),
    (index, "int32 overflow", "index-overflow", "arithmetic", ""),
    (index, "division by zero", "division-by-zero", "arithmetic", ""),
    (index, "gathers in place", "race", "load", "x"),
]


def findings_of(program, bug):
    with pytest.raises(td.FindingError) as raised:
        program(bug)
    return raised.value.findings


@pytest.mark.parametrize(("program", "bug", "kind", "mark", "argument"), BUGS, ids=[each[1] for each in BUGS])
def test_a_planted_bug_is_found_at_its_line_and_argument(program, bug, kind, mark, argument):
    found = [(f.kind, linecache.getline(f.file, f.line).split()[-1], f.ref) for f in findings_of(program, bug)]
    assert (kind, mark, argument) in found
    assert {each[0] for each in found} == {kind}


@pytest.mark.parametrize("program", [copy, rows, accumulate, index])
def test_harmless_lanes_locks_and_hashes_are_no_findings(program):
    program("")


def test_a_finding_has_the_program_and_the_offset_from_the_pointer():
    (past_end,), (in_gap,) = findings_of(copy, "mask off by one"), findings_of(rows, "runs into the gap")
    assert (past_end.point, past_end.in_array, past_end.count) == ((2,), (40,), 1)
    assert (in_gap.point, in_gap.in_array, in_gap.count) == ((0,), (11,), 8)


def test_a_finding_can_be_waived_for_one_kernel():
    front_end.enable("checked", waive=["outside-tensor:_rows"])
    rows("runs into the gap")
    front_end.enable("checked", waive=["outside-tensor:another"])
    assert findings_of(rows, "runs into the gap")
    with pytest.raises(td.ArgumentError):
        front_end.enable("checked", waive=["outside"])


@triton.jit
def _fill(out, step):
    tl.store(out + tl.arange(0, 128), 1 + tl.program_id(0) * step * (tl.arange(0, 128) == 70))


def test_only_unequal_stores_race():
    out = torch.empty(128, device="cuda")
    _fill[(3,)](out, 0)
    (race,) = findings_of(lambda step: _fill[(3,)](out, step), 2)
    assert (race.kind, race.in_array, race.count) == ("race", (70,), 2)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.int8, torch.int64])
def test_memory_may_be_written_in_parts_and_read_where_it_is(dtype):
    out = torch.empty(384, dtype=dtype, device="cuda")
    _fill[(1,)](out, 0)
    assert out.cpu()[:128].sum() == 128
    assert findings_of(torch.sum, out)[0].kind == "unwritten"
    _fill[(1,)](out[128:], 0)
    out[256:].zero_()
    assert out.sum() == 256
