"""Pallas's meaning: grids, specs, indices, aliases and findings."""

import functools
import inspect

import numpy as np
import pytest
from jax_support import MODES, assert_close, assert_like_jax, jax, kernels_of, like, normal, pallas_call, pl, run

import tandem as td

jnp, lax = jax.numpy, jax.lax
pltpu = pytest.importorskip("jax.experimental.pallas.tpu")


@pytest.fixture
def pltriton():
    return pytest.importorskip("jax.experimental.pallas.triton", reason="JAX 0.12 has no Triton back end")


@pytest.fixture
def plgpu():
    return pytest.importorskip("jax.experimental.pallas.mosaic_gpu", reason="Mosaic GPU needs absl-py")


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return f"{__file__}:{first + next(n for n, line in enumerate(lines) if text in line)}:"


def matmul(a, b, **options):
    def kernel(a_ref, b_ref, out_ref, total_ref):
        @pl.when(pl.program_id(2) == 0)
        def _():
            total_ref[...] = jnp.zeros_like(total_ref)

        total_ref[...] += jnp.dot(a_ref[...], b_ref[...], preferred_element_type=jnp.float32)

        @pl.when(pl.program_id(2) == pl.num_programs(2) - 1)
        def _():
            out_ref[...] = jax.nn.relu(total_ref[...])

    block = functools.partial(pl.BlockSpec, (64, 64))
    return pallas_call(
        kernel,
        like((len(a), b.shape[1])),
        grid=(len(a) // 64, b.shape[1] // 64, len(b) // 64),
        in_specs=[block(lambda i, j, k: (i, k)), block(lambda i, j, k: (k, j))],
        out_specs=block(lambda i, j, k: (i, j)),
        scratch_shapes=[pltpu.VMEM((64, 64), jnp.float32)],
        **options,
    )(a, b)


def test_only_the_axis_that_carries_state_is_sequential():
    a, b = normal(2, 128, 192), normal(192, 128)
    batched = jax.vmap(matmul, (0, None))
    assert_like_jax(batched, a, b, tolerance=1e-4)
    [text] = kernels_of(batched, a, b, target="ir")
    assert ["sequential" in line for line in text.splitlines() if "= axis" in line] == [False, False, False, True]


def test_steps_run_in_row_major_order():
    def kernel(out_ref):
        @pl.when((pl.program_id(0) == 0) & (pl.program_id(1) == 0))
        def _():
            out_ref[...] = jnp.zeros_like(out_ref)

        out_ref[...] = out_ref[...] * 7 + pl.program_id(0) * 3 + pl.program_id(1)

    assert_like_jax(lambda n: [pallas_call(kernel, like((), np.int32), grid=grid)() for grid in ((2, 3), (n, 3))], 3)


def test_negative_indices_count_from_the_end():
    def kernel(at_ref, x_ref, before_ref, out_ref):
        at = at_ref[0]
        out_ref[at] = x_ref[at] + x_ref[-2] + x_ref[pl.ds(at - 2, 2)].sum(0) + x_ref[at_ref[...]].sum(0)
        out_ref[:3] = before_ref[:3]

    whole, rows = pl.BlockSpec(), functools.partial(pl.BlockSpec, (4, 8))
    specs = {"in_specs": [whole, whole, rows(lambda i: (i - 1, 0))], "out_specs": rows(lambda i: (i, 0))}
    x = np.arange(96, dtype=np.int32).reshape(12, 8)
    assert_like_jax(pallas_call(kernel, x, grid=3, **specs), np.int32([-1, 2, -12]), x, x)


def test_later_steps_see_a_store_to_an_input_and_the_caller_does_not():
    def kernel(x_ref, out_ref):
        x_ref[...] += 1
        out_ref[...] = x_ref[...]

    call = pallas_call(kernel, like((3, 4)), grid=3, out_specs=pl.BlockSpec((None, 4), lambda i: (i, 0)))
    assert_like_jax(lambda x: (call(x), x), normal(4))


def test_a_masked_slice_may_hang_over_either_edge(pltriton):
    def kernel(x_ref, out_ref):
        at = jnp.arange(8)
        left = pltriton.load(x_ref.at[pl.ds(pl.program_id(0) - 1, 8)], mask=(at >= 1) & (at < 6), other=-1)
        pltriton.store(out_ref.at[pl.ds(0, 8)], left, mask=at < 6)

    x = np.arange(5, dtype=np.int32)
    for mode in MODES:
        assert run(mode, pallas_call(kernel, like((6,), np.int32), grid=1), x).tolist() == [-1, 0, 1, 2, 3, 4]


def test_an_aliased_input_keeps_its_values_and_its_output_starts_with_them():
    def kernel(x_ref, out_ref):
        out_ref[:2] = jnp.zeros(2)
        out_ref[2:4] += x_ref[:2]

    x = normal(6)
    assert_like_jax(pallas_call(kernel, x, input_output_aliases={0: 0}), x)


def test_later_steps_see_an_aliased_output_where_jax_lets_them():
    def kernel(x_ref, out_ref):
        out_ref[...] = jnp.ones(2)
        out_ref[...] += 2 * x_ref[...]

    x, pairs = normal(8), functools.partial(pl.BlockSpec, (2,))
    call = functools.partial(pallas_call, kernel, x, grid=4, input_output_aliases={0: 0})
    assert_like_jax(call(in_specs=[pairs(lambda i: 3 - i)], out_specs=pairs(lambda i: i)), x)
    assert_like_jax(call(in_specs=[pairs(lambda i: i // 2)], out_specs=pairs(lambda i: i // 2)), x)


@pytest.mark.parametrize("mode", MODES)
def test_a_store_to_an_aliased_input_or_an_outer_ref_lasts(mode):
    def update(cache_ref, _):
        cache_ref[pl.program_id(0)] += 1

    def both(x):
        outer = jax.new_ref(x)

        def closure(out_ref):
            outer[1] += 1
            out_ref[...] = 0.0

        zero = pallas_call(closure, like(()), grid=2)()
        return pallas_call(update, x, grid=3, input_output_aliases={0: 0})(x), outer[...], x + zero

    assert [y.tolist() for y in run(mode, both, np.float32([1, 2, 3, 4]))] == [[2, 3, 4, 4], [1, 4, 3, 4], [1, 2, 3, 4]]


def test_a_finding_names_an_output_as_the_kernel_does():
    def kernel(out_ref, largest_ref):
        out_ref[...], largest_ref[0] = 0.0, 0.0

    with pytest.raises(jax.errors.JaxRuntimeError, match='elements of "largest" is never written'):
        run("checked", pallas_call(kernel, (like(()), like((2,)))))


@pytest.mark.parametrize("mode", MODES[::2])
def test_a_donated_alias_is_updated_in_place(mode):
    def kernel(x_ref, out_ref):
        out_ref[...] = x_ref[...] + 1

    spec, x = pl.BlockSpec((128,), lambda i: i), jnp.zeros(1024) + 1
    address = x.unsafe_buffer_pointer()
    call = pallas_call(kernel, x, grid=4, in_specs=[spec], out_specs=spec, input_output_aliases={0: 0})
    td.jax.enable(mode)
    try:
        program = jax.jit(call, donate_argnums=0).lower(x).compile()
    finally:
        td.jax.disable()
    y = program(x)
    assert " copy(" not in program.as_text()
    assert (y.unsafe_buffer_pointer(), y.tolist()) == (address, [2] * 512 + [1] * 512)


def test_prefetched_scalars_and_element_specs():
    def kernel(order_ref, x_ref, halo_ref, out_ref):
        order_ref[0] += 1
        out_ref[...] = x_ref[...] + halo_ref[1:5] + order_ref[pl.program_id(0)]

    spec = pltpu.PrefetchScalarGridSpec(
        num_scalar_prefetch=1,
        grid=(3,),
        in_specs=[
            pl.BlockSpec((4,), lambda i, order: order[i]),
            pl.BlockSpec((pl.Element(6, (1, 1)),), lambda i, _: 4 * i),
        ],
        out_specs=pl.BlockSpec((4,), lambda i, _: i),
    )
    x = normal(12)
    assert_like_jax(pallas_call(kernel, x, grid_spec=spec), np.int32([2, 0, 1]), x, x)


def test_named_axes_under_vmap():
    def kernel(x_ref, out_ref):
        out_ref[...] = x_ref[...] + 10 * lax.axis_index("i") + lax.axis_index("j")

    spec = pl.BlockSpec((None, None), lambda i, j: (i, j))
    call = pallas_call(kernel, like((2, 3), np.int32), grid=(("i", 2), ("j", 3)), out_specs=spec)
    assert run("checked", jax.vmap(call), np.int32([0, 100]))[1].tolist() == [[100, 101, 102], [110, 111, 112]]


def test_a_block_may_be_a_whole_array_of_any_size():
    def kernel(x_ref, out_ref):
        out_ref[...] = x_ref[pl.ds(8 * pl.program_id(0), 8), :128]

    call = pallas_call(kernel, like((16, 128)), grid=2, out_specs=pl.BlockSpec((8, 128), lambda i: (i, 0)))
    assert len(kernels_of(call, like((2**16, 2**16)), target="sm_90a")) == 1


def test_views_of_views():
    def kernel(x_ref, out_ref, bits_ref):
        out_ref.reshape(4, 6).at[:, :3][...] = x_ref.reshape(2, 12).at[1].reshape(4, 3)[...]
        out_ref.reshape(4, 6)[:, 3:] = x_ref.at[1:5][:, :3]
        bits_ref[...] = x_ref.bitcast(jnp.int32)[...]

    x = normal(6, 4)
    expected = np.hstack([x.reshape(2, 4, 3)[1], x[1:5, :3]]).reshape(6, 4), x.view(np.int32)
    for mode in MODES:
        assert_close(run(mode, pallas_call(kernel, expected), x), expected)


def test_atomics_count_each_repeat_of_an_index(pltriton):
    def kernel(at_ref, _, out_ref):
        pltriton.atomic_add(out_ref, (at_ref[...],), jnp.ones(4, jnp.int32))

    specs, zeros = [pl.BlockSpec((4,), lambda i: i), pl.BlockSpec()], np.zeros(3, np.int32)
    call = pallas_call(kernel, zeros, grid=2, in_specs=specs, input_output_aliases={1: 0})
    for mode in MODES:
        assert run(mode, call, np.int32([0, 0, 2, 0, 2, 1, 0, 0]), zeros).tolist() == [5, 1, 2]


def test_mosaic_gpus_transforms_reach_the_kernel(plgpu):
    def kernel(a_ref, b_ref, out_ref):
        def product(acc_ref):
            plgpu.wgmma(acc_ref, a_ref, b_ref)
            return acc_ref[...]

        out_ref[...] = pl.run_scoped(product, plgpu.ACC((64, 64), jnp.float32)) + a_ref[...]

    takes_transforms = jax.__version_info__ < (0, 12)
    transforms = plgpu.TilingTransform((8, 64)), plgpu.SwizzleTransform(128)
    spec = plgpu.BlockSpec((64, 64), transforms=transforms * takes_transforms)
    call, a = pl.pallas_call(kernel, like((64, 64)), in_specs=[spec, spec]), normal(64, 64, dtype=np.float16)
    for mode in MODES:
        assert_close(run(mode, call, a, a), np.float32(a) @ np.float32(a) + a, 1e-4)
    assert kernels_of(call, a, a, target="ir")[0].count("swizzle(128)") == 2 * takes_transforms


def test_the_tpus_own_functions():
    def kernel(x_ref, out_ref):
        halves = pltpu.bitcast(x_ref[...], jnp.int16)
        out_ref[...] = pltpu.bitcast(pltpu.roll(pltpu.roll(halves, 2, 0), 3, 1), jnp.float32)

    x = normal(4, 8)
    for mode in MODES:
        assert_close(run(mode, pl.pallas_call(kernel, x), x), np.roll(x, (1, 3), (0, 1)))


def test_tritons_own_functions(pltriton):
    def kernel(x_ref, out_ref):
        out_ref[...] = pltriton.approx_tanh(x_ref[...])

    x = normal(4, 8)
    for mode in MODES:
        assert_close(run(mode, pl.pallas_call(kernel, x), x), np.tanh(x), 1e-3)


def test_derivatives_of_a_kernel():
    def kernel(x_ref, out_ref):
        out_ref[...] = jnp.sin(x_ref[...]) * x_ref[...]

    x = normal(8)
    assert_like_jax(lambda x: jax.jvp(pallas_call(kernel, x), [x], [x]), x, tolerance=1e-6)


def test_dma_is_refused_by_name_and_line():
    def kernel(x_ref, out_ref, semaphore):
        pltpu.async_copy(x_ref, out_ref, semaphore).wait()

    call = pl.pallas_call(kernel, like((8,)), scratch_shapes=[pltpu.SemaphoreType.DMA])
    with pytest.raises(td.UnsupportedError, match=line_of(kernel, "async_copy") + ".*dma_start"):
        run("interp", call, normal(8))


def test_a_finding_names_the_line_of_a_backward_kernel():
    def kernel(at_ref, x_ref, out_ref):
        out_ref[...] = x_ref[pl.ds(at_ref[...], 8)]

    @jax.custom_vjp
    def identity(x):
        return x

    identity.defvjp(lambda x: (x, None), lambda _, x: (pallas_call(kernel, x)(np.int32(1), x),))
    with pytest.raises(jax.errors.JaxRuntimeError, match="FindingError: " + line_of(kernel, "pl.ds")):
        run("checked", jax.grad(lambda x: identity(x).sum()), normal(8))


@pytest.mark.parametrize("fault", ["unwritten", "padding", "race", "race on Triton's grid"])
def test_the_checked_mode_reports_what_jax_hides(fault, request):
    def kernel(x_ref, out_ref):
        out_ref[...] = jnp.full(4, x_ref[...].max())

    blocks, first = pl.BlockSpec((4,), lambda i: i), pl.BlockSpec((4,), lambda i: 0)
    kind, parallel = fault.split()[0], pltpu.CompilerParams(dimension_semantics=["parallel"])
    call = pl.pallas_call(
        kernel,
        like((4 if kind == "race" else 8,)),
        grid=1 if fault == "unwritten" else 2,
        in_specs=[blocks],
        out_specs=first if kind == "race" else blocks,
        compiler_params=request.getfixturevalue("pltriton").CompilerParams() if "Triton" in fault else parallel,
    )
    with pytest.raises(jax.errors.JaxRuntimeError, match=f"FindingError: {__file__}.*: {kind}: "):
        run("checked", call, -abs(normal(6 if fault == "padding" else 8)))


def test_prints_and_checks(capsys):
    def kernel(x_ref, out_ref):
        pl.debug_print("step {} has {} {{}}", pl.program_id(0), x_ref[0])
        pl.debug_check(x_ref[0] > 0, "it must be positive")
        out_ref[...] = x_ref[...]

    def unused(x):
        with pl.enable_debug_checks():
            return pallas_call(kernel, x, grid=2)(x)

    run(MODES[-1], unused, np.int32([5]))
    assert capsys.readouterr().out == "step 0 has 5 { }\nstep 1 has 5 { }\n"
    with pl.enable_debug_checks(), pytest.raises(jax.errors.JaxRuntimeError, match="it must be positive"):
        run(MODES[-1], unused, np.int32([0]))


def test_a_quotient_of_indices_needs_no_test_of_its_sign():
    def kernel(x_ref, out_ref):
        @pl.loop(0, x_ref[0])
        def _(k):
            out_ref[k % 4] = (pl.program_id(0) * 4 + 3) // 8

    [text] = kernels_of(pallas_call(kernel, like((4,), np.int32), grid=3), np.int32([9]), target="ir")
    assert "trunc_div" in text and "select" not in text


@pytest.mark.parametrize("dtype", [np.float32, jnp.bfloat16])
def test_padding_is_no_zero_until_a_select_makes_it_one(dtype):
    def product(selected, last_block=1):
        def kernel(a_ref, b_ref, out_ref):
            a, b = a_ref[...], b_ref[...]
            is_real = jnp.arange(8) < 4
            a, b = jnp.where(is_real, a, 0) if "a" in selected else a, jnp.where(is_real[:, None], b, 0)
            out_ref[...] = a @ b

        specs = [pl.BlockSpec((4, 8), lambda i: (0, last_block + i)), pl.BlockSpec((8, 4), lambda i: (1, 0))]
        call = pallas_call(kernel, like((3, 4), dtype), grid=1, in_specs=specs, out_specs=pl.BlockSpec((4, 4)))
        return run("checked", call, np.ones((3, 12), dtype), np.ones((12, 4), dtype))

    assert product("ab").tolist() == [[4] * 4] * 3
    with pytest.raises(jax.errors.JaxRuntimeError, match=line_of(product, "a_ref[...]") + '.*padding: .*edge of "a"'):
        product("b")
    with pytest.raises(jax.errors.JaxRuntimeError, match="window-out-of-range"):
        product("ab", last_block=2)


def test_padding_may_decide_what_a_store_past_the_edge_keeps():
    def kernel(x_ref, out_ref):
        out_ref[...] = jnp.zeros(4)
        out_ref[...] = jnp.where(x_ref[...] > 0, x_ref[...], out_ref[...])

    x, blocks = normal(6), pl.BlockSpec((4,), lambda i: i)
    assert_like_jax(pallas_call(kernel, x, grid=2, in_specs=[blocks], out_specs=blocks), x)


def test_a_store_that_a_select_masks_reads_nothing():
    def kernel(x_ref, out_ref):
        step = pl.program_id(0)
        kept = out_ref[0 * step].astype(jnp.float32)
        out_ref[0] = jnp.where(jnp.arange(4) // 2 == step, x_ref[...], kept).astype(out_ref.dtype)

        @pl.when(step == 1)
        def _():
            first = out_ref[0]
            out_ref[step] = first
            before = out_ref[0]
            out_ref[0] += 1
            out_ref[0] = jnp.where(first > 0, before, 7)

    assert_like_jax(pallas_call(kernel, like((2, 4), jnp.bfloat16), grid=2), normal(4))
    with pytest.raises(jax.errors.JaxRuntimeError, match="unwritten: 6 of"):
        run("checked", pallas_call(kernel, like((2, 4), jnp.bfloat16), grid=1), normal(4))


def test_a_tpus_parallel_axis_may_keep_its_scratch_in_an_output():
    def kernel(x_ref, out_ref, spare_ref):
        spare_ref[...] = x_ref[...]
        out_ref[...] = spare_ref[...]

    x, blocks = normal(8), pl.BlockSpec((4,), lambda i: i)
    specs = {"grid": 2, "in_specs": [blocks], "out_specs": [blocks, pl.BlockSpec()]}
    parallel = pltpu.CompilerParams(dimension_semantics=["parallel"])
    call = pallas_call(kernel, [x, like((4,))], **specs, compiler_params=parallel)
    assert_like_jax(call, x, modes=MODES[::2])
    assert "sequential" in kernels_of(call, x, target="ir")[0]


def test_a_hashed_index_and_equal_stores_are_no_findings():
    def kernel(x_ref, out_ref, count_ref):
        out_ref[...] = x_ref[(pl.program_id(0) * 1103515245 + 12345) % 5]
        count_ref[...] = pl.num_programs(0)

    specs = [pl.BlockSpec((None,), lambda i: i), pl.BlockSpec()]
    parallel = pltpu.CompilerParams(dimension_semantics=["parallel"])
    call = pallas_call(kernel, [like((8,)), like((), np.int32)], grid=8, out_specs=specs, compiler_params=parallel)
    assert_like_jax(call, normal(5))
