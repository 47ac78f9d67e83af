"""Unmarked grid axes give the results of row-major order, and are parallel where that changes nothing."""

import numpy as np
import pytest

import tandem as td

Block = td.BlockSpec
X = np.arange(16 * 24, dtype=np.float32).reshape(16, 24) % 7


def kinds_of(function, *arrays):
    """A letter for each axis of the traced kernel."""
    axes = [line for line in function.emit(*arrays, target="ir").splitlines() if " = axis " in line]
    return "".join("s" if "sequential" in line else "p" for line in axes)


def check(expected, kernel, *arrays, grid, shape=X.shape, **options):
    """`grid` and `options` may be functions of the first array's shape, which is then tried as sizes too."""

    def call(sizes, semantics=None):
        given = {key: x(*sizes) if callable(x) else x for key, x in (options | {"grid": grid}).items()}
        return td.pallas_call(kernel, td.ShapeDtypeStruct(shape, td.float32), dimension_semantics=semantics, **given)

    def copies():
        return [array.copy() for array in arrays]

    in_order = call(arrays[0].shape, ["sequential"] * len(expected))(*copies(), on="interp")
    functions = [call(arrays[0].shape)]
    if callable(grid):
        functions.append(td.jit(lambda x: call(x.shape)(x)))
    for function in functions:
        assert kinds_of(function, *arrays) == expected
        np.testing.assert_array_equal(function(*copies(), on="interp"), in_order)
    return in_order


def copy(x, out):
    out[...] = x[...]


def grouped(pid, rows, columns, group=3):
    first = pid // (group * columns) * group
    height, within = td.minimum(rows - first, group), pid % (group * columns)
    return first + within % height, within // height


MAPS = {
    "plain": ("pp", lambda m, n: (m, n), lambda m, n: lambda i, j: (i, j)),
    "swapped": ("pp", lambda m, n: (n, m), lambda m, n: lambda j, i: (i, j)),
    "reversed": ("pp", lambda m, n: (m, n), lambda m, n: lambda i, j: (m - 1 - i, j)),
    "rotated": ("pp", lambda m, n: (m, n), lambda m, n: lambda i, j: (i, (i + j) % n)),
    "flattened": ("p", lambda m, n: (m * n,), lambda m, n: lambda t: (t // n, t % n)),
    "flattened by hand": ("p", lambda m, n: (m * n,), lambda m, n: lambda t: (t // n, t - t // n * n)),
    "split": ("ppp", lambda m, n: (m // 2, 2, n), lambda m, n: lambda h, i, j: (2 * h + i, j)),
    "split the other way": ("ppp", lambda m, n: (2, m // 2, n), lambda m, n: lambda h, i, j: (h * (m // 2) + i, j)),
    "grouped": ("p", lambda m, n: (m * n,), lambda m, n: lambda t: grouped(t, m, n)),
    "repeated first": ("spp", lambda m, n: (2, m, n), lambda m, n: lambda r, i, j: (i, j)),
    "halved": ("sp", lambda m, n: (2 * m, n), lambda m, n: lambda i, j: (i // 2, j)),
    "summed": ("ssp", lambda m, n: (m - 1, 2, n), lambda m, n: lambda i, h, j: (i + h, j)),
    "wrapped": ("ps", lambda m, n: (m, n + 1), lambda m, n: lambda i, j: (i, j % n)),
    "clamped": ("ps", lambda m, n: (m, n + 1), lambda m, n: lambda i, j: (i, td.minimum(j, n - 1))),
}


@pytest.mark.parametrize("name", MAPS)
def test_an_axis_is_parallel_if_no_two_of_its_points_share_a_block(name):
    expected, grid, index_map = MAPS[name]

    def kernel(x, out):
        out[...] = x[...] + sum(10**axis * td.program_id(axis) for axis in range(len(expected))).astype(td.float32)

    def spec(m, n):
        return Block((4, 8), index_map(td.cdiv(m, 4), td.cdiv(n, 8)))

    check(expected, kernel, X, grid=lambda m, n: grid(td.cdiv(m, 4), td.cdiv(n, 8)), in_specs=spec, out_specs=spec)


def scratch_matmul(axis):
    def kernel(a, b, out, acc):
        @td.when(td.program_id(axis) == 0)
        def _():
            acc[...] = td.zeros_like(acc)

        acc[...] += a[...] @ b[...]

        @td.when(td.program_id(axis) == td.num_programs(axis) - 1)
        def _():
            out[...] = acc[...]

    return kernel


def matmul_in_the_output(a, b, out):
    @td.when(td.program_id(2) == 0)
    def _():
        out[...] = td.zeros_like(out)

    out[...] += a[...] @ b[...]


def matmul_with_two_branches(a, b, out, acc):
    td.cond(td.program_id(2) == 0, lambda: td.store(acc, ..., a[...] @ b[...]), lambda: add_product(a, b, acc))
    out[...] = acc[...]


def add_product(a, b, acc):
    acc[...] += a[...] @ b[...]


def matmul_with_where(a, b, out, acc):
    acc[...] = td.where(td.program_id(2) == 0, 0, acc[...]) + a[...] @ b[...]
    out[...] = acc[...]


def matmul_with_the_first_step_last(a, b, out, acc):
    td.when(td.program_id(2) > 0)(lambda: add_product(a, b, acc))

    @td.when(td.program_id(2) == 0)
    def _():
        acc[...] = a[...] @ b[...]

    out[...] = acc[...]


def matmul_specs(side=8, order=lambda i, j, k: (i, j, k)):
    def block(*which):
        return Block((side, side), lambda *point: [order(*point)[n] for n in which])

    return {"in_specs": [block(0, 2), block(2, 1)], "out_specs": block(0, 1)}


ACC = [td.VMEM((8, 8), td.float32)]


@pytest.mark.parametrize(
    "kernel",
    [
        scratch_matmul(2),
        matmul_in_the_output,
        matmul_with_two_branches,
        matmul_with_where,
        matmul_with_the_first_step_last,
    ],
)
def test_only_k_of_a_matmul_is_sequential(kernel):
    scratch = [] if kernel is matmul_in_the_output else ACC
    got = check("pps", kernel, X, X.T, grid=(2, 2, 3), shape=(16, 16), scratch_shapes=scratch, **matmul_specs())
    np.testing.assert_array_equal(got, X @ X.T)


def test_scratch_is_shared_by_the_axes_inside_the_one_that_clears_it():
    specs = matmul_specs(order=lambda i, k, j: (i, j, k))
    check("pss", scratch_matmul(1), X, X.T, grid=(2, 3, 2), shape=(16, 16), scratch_shapes=ACC, **specs)


def test_a_sequential_axis_may_stand_ahead_of_parallel_ones():
    def kernel(a, b, out):
        out[...] += a[...] @ b[...]

    got = check("spp", kernel, X, X.T, grid=(3, 2, 2), shape=(16, 16), **matmul_specs(order=lambda k, i, j: (i, j, k)))
    np.testing.assert_array_equal(got, X @ X.T)


def test_an_inferred_matmul_compiles_as_a_marked_one():
    a, out = td.ShapeDtypeStruct((512, 512), td.float16), td.ShapeDtypeStruct((512, 512), td.float32)
    options = {"grid": (4, 4, 4), "scratch_shapes": [td.VMEM((128, 128), td.float32)], **matmul_specs(128)}
    inferred, marked = (
        td.pallas_call(scratch_matmul(2), out, dimension_semantics=semantics, **options)
        for semantics in (None, ("parallel", "parallel", "arbitrary"))
    )
    assert inferred.emit(a, a, target="sm_90a") == marked.emit(a, a, target="sm_90a")
    explanation = inferred.explain(a, a, target="sm_90a")
    assert "axis 1 is parallel" in explanation and "axis 2 is sequential" in explanation


ROWS = {"in_specs": Block((4, 24), lambda i: (i, 0)), "out_specs": Block((4, 24), lambda i: (i, 0))}


def written_whole(x, out, s):
    s[...] = x[...]
    out[...] = s[...]


def written_in_halves(x, out, s):
    s[:, 12:] = x[:, :12]
    s[:, :12] = x[:, 12:]
    out[...] = s[...]


def written_in_a_loop(x, out, s):
    for row in td.loop(0, 4):
        s[row] = x[3 - row]

    out[...] = s[...]


def written_in_either_branch(x, out, s):
    td.cond(x[0, 0] > 2, lambda: td.store(s, ..., x[...]), lambda: td.store(s, ..., -x[...]))
    out[...] = s[...]


def written_sometimes(x, out, s):
    @td.when((td.program_id(0) == 0) | (x[0, 0] > 3))
    def _():
        s[...] = x[...]

    out[...] = s[...]


def written_in_part(x, out, s):
    td.when(td.program_id(0) == 0)(lambda: td.store(s, ..., x[...]))
    s[:3] = x[:3]
    out[...] = s[...]


@pytest.mark.parametrize(
    ("expected", "kernel"),
    [
        ("p", written_whole),
        ("p", written_in_halves),
        ("p", written_in_a_loop),
        ("p", written_in_either_branch),
        ("s", written_sometimes),
        ("s", written_in_part),
    ],
)
def test_scratch_carries_nothing_if_each_point_writes_it_first(expected, kernel):
    check(expected, kernel, X, grid=(4,), scratch_shapes=[td.VMEM((4, 24), td.float32)], **ROWS)


def slices(x, out):
    rows = td.ds(td.program_id(0) * 4, 4)
    out[rows] = x[rows]


def interleaved_slices(x, out):
    for parity in range(2):
        rows = td.ds(td.program_id(0) * 4 + parity, 2, 2)
        out[rows] = x[rows]


def index_tiles(x, out):
    rows = td.program_id(0) * 4 + td.arange(4)
    out[rows] = x[rows]


def grid_stride_loop(x, out):
    for row in td.loop(td.program_id(0), 16, td.num_programs(0)):
        out[row] = x[row]


def atomics(x, out):
    td.atomic_add(out, td.ds(0, 4), x[td.ds(td.program_id(0) * 4, 4)])


def one_point_writes(x, out):
    td.when(td.program_id(0) == 2)(lambda: copy(x, out))


def overlapping_slices(x, out):
    out[td.ds(td.program_id(0) * 3, 4)] = x[td.ds(td.program_id(0), 4)]


def reads_the_row_before(x, out):
    out[td.program_id(0) + 1] = out[td.program_id(0)] + x[0]


def rows_from_a_table(x, out):
    out[x[td.program_id(0), 0].astype(td.int32) % 2] = x[td.program_id(0)]


@pytest.mark.parametrize(
    ("expected", "kernel"),
    [
        ("p", slices),
        ("p", interleaved_slices),
        ("p", index_tiles),
        ("p", grid_stride_loop),
        ("p", atomics),
        ("p", one_point_writes),
        ("s", overlapping_slices),
        ("s", reads_the_row_before),
        ("s", rows_from_a_table),
    ],
)
def test_whole_arrays_that_the_kernel_slices(expected, kernel):
    check(expected, kernel, X, grid=(4,))


def test_a_scatter_stays_in_its_block():
    def kernel(x, out):
        out[x[0, :4].astype(td.int32) % 4, 0] = td.ones((4,), td.float32)

    check("p", kernel, X, grid=(4,), **ROWS)


@pytest.mark.parametrize(("expected", "source"), [("p", lambda i: (i, 0)), ("s", lambda i: ((i + 1) % 4, 0))])
def test_an_aliased_input(expected, source):
    specs = ROWS | {"in_specs": Block((4, 24), source)}
    check(expected, copy, X, grid=(4,), input_output_aliases={0: 0}, **specs)


def test_marks_are_kept_and_none_is_no_mark():
    out = td.ShapeDtypeStruct((16, 16), td.float32)
    options = {"grid": (2, 2, 3), "scratch_shapes": ACC, **matmul_specs()}
    matmul = td.pallas_call(scratch_matmul(2), out, dimension_semantics=("sequential", None, None), **options)
    assert kinds_of(matmul, X, X.T) == "sps"


@pytest.mark.parametrize("side", ["in_specs", "out_specs"])
@pytest.mark.parametrize("index", [4, -1])
def test_a_constant_block_outside_its_array_is_refused(side, index):
    specs = ROWS | {side: Block((4, 24), lambda i: (index, 0))}
    with pytest.raises(td.ArgumentError, match=r"test_grid_axes\.py:\d+: .*outside"):
        td.pallas_call(copy, X, grid=(4,), **specs)(X, on="interp")


def test_a_block_may_lie_outside_with_a_fill_or_where_sizes_rule_its_use_out():
    outside = Block((4, 24), lambda i: (4, 0), fill=5)
    assert (td.pallas_call(copy, X, grid=(4,), **ROWS | {"in_specs": outside})(X, on="interp") == 5).all()

    @td.jit
    def fifth_block(x):
        block, out = td.window(x, block=(4, 24), index=(4, 0)), td.output((4, 24), td.float32)
        td.when(x.shape[0] > 16)(lambda: copy(block, out))
        return out

    assert not fifth_block(X, on="interp").any()


def test_a_constant_index_past_a_whole_array_is_refused_unless_data_guards_it():
    def reads(x, out):
        out[0] = x[16]

    def writes(x, out):
        out[16] = x[0]

    def guarded(x, out):
        td.when(x[0, 0] > 100)(lambda: reads(x, out))

    for kernel in (reads, writes):
        with pytest.raises(td.ArgumentError, match=rf"test_grid_axes\.py:{kernel.__code__.co_firstlineno + 1}: "):
            td.pallas_call(kernel, X)(X, on="interp")
    assert not td.pallas_call(guarded, X)(X, on="interp").any()


@pytest.mark.parametrize(("start", "stride"), [(0, 1), (3, 1), (0, 2)])
def test_a_constant_slice_that_hangs_over_a_whole_array_needs_a_mask_or_a_fill(start, stride):
    def greatest(masks=False, **spec):
        @td.jit
        def kernel(x):
            mask = start + stride * td.arange(8) < x.shape[0] if masks else None
            piece = td.window(x, **spec).at[td.ds(start, 8, stride)]
            td.output((), x.dtype)[...] = td.load(piece, mask=mask, other=-td.inf if masks else None).max()

        return kernel.options(on="interp")

    fits = np.full(start + 7 * stride + 1, -1, np.float32)
    assert greatest()(fits) == greatest(masks=True)(fits[1:]) == greatest(fill=-td.inf)(fits[1:]) == -1
    with pytest.raises(td.ArgumentError, match=r"test_grid_axes\.py:\d+: .*outside"):
        greatest()(fits[1:])


def test_two_different_sets_of_marks_are_refused():
    params = td.CompilerParams(dimension_semantics=["arbitrary"])
    with pytest.raises(TypeError, match="compiler_params"):
        td.pallas_call(copy, X, grid=1, dimension_semantics=["parallel"], compiler_params=params)
