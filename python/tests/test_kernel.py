"""Tracing, errors, and all that a Kernel can do besides running."""

import copy
import functools
import gc
import inspect
import pickle
import weakref
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from kernels import X, add, add_kernel, run, run_examples

import tandem as td


def copy_with(spec: Any) -> Any:
    return td.pallas_call(lambda x, out: td.store(out, x[...]), X, in_specs=[spec], interpret="checked")(X)


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_examples_of_the_docs_run(page: str, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    assert any(isinstance(value, td.Kernel) for value in run_examples(page).values())


@pytest.mark.parametrize(
    "expression",
    [
        "2 - x / 4 + 3 % x - x // 3 + 2**x + x**0.5 + x**-2 + x**5 + -x",
        "np.exp(x) + np.log1p(x) + np.sqrt(x) + np.tanh(x) + np.arctan2(x, 2) + np.round(x / 2)",
        "np.where((x > 2) & ~(x == 5) | (x <= 1), np.clip(x, 3, 6), np.maximum(-x, -4))",
        "np.concatenate([x[4:], x[:4]]) * x[-1] + np.cumsum(x) + x.mean()",
        "(x.reshape(2, 4).T @ x.reshape(2, -1))[:2].reshape(8)",
        "np.stack([x, 2 * x], axis=1).sum(axis=-1) + x[None, :, None].squeeze()",
        "((x.astype('int32') << 2 ^ 5) >> 1).astype('float32') + (x > 3) * x",
        "x.astype('float16') * np.arange(2, 18, 2).astype('float32') + two * x",
        "np.sum(np.reshape(x, (1, 8)), axis=zero) + np.max(x, 0)",
    ],
)
def test_values_behave_as_numpys(expression: str) -> None:
    result = run(lambda x: eval(expression, {"np": td, "x": x, "two": np.float32(2), "zero": np.int64(0)}), X)
    np.testing.assert_allclose(result, eval(expression, {"np": np, "x": X, "two": 2, "zero": 0}), rtol=1e-6)


@pytest.mark.parametrize(
    "shapes", [(4, 4), (4, (4, 3)), ((3, 4), 4), (4, (2, 4, 3)), ((2, 3, 4), 4), ((2, 1, 4), (4, 1))]
)
def test_a_product_takes_the_ranks_that_numpys_does(shapes: Any) -> None:
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-9, 9, shape).astype(np.float32) for shape in shapes)
    product = np.asarray(a @ b)
    total = rng.integers(-9, 9, product.shape).astype(np.float32)

    def function(a: td.Value, b: td.Value, total: td.Value) -> td.Value:
        assert (a @ b).shape == product.shape
        return (total + a @ b) * td.dot(a, b, acc=total.sum())

    assert run(function, a, b, total, like=total).tolist() == ((total + product) * (product + total.sum())).tolist()


def test_a_loads_mask_has_the_shape_of_its_result() -> None:
    def function(x: td.Value) -> td.Value:
        ref, column = td.variable(x), td.arange(2)[:, None]
        assert (td.load(ref, None).shape, ref[None].shape) == ((2, 2), (1, 2, 2))
        return td.load(ref, (..., None), mask=column > 0, other=column - 9.0)

    x = X[:4].reshape(2, 2)
    assert run(function, x, like=x[..., None]).tolist() == [[[-9], [2]], [[-9], [4]]]


def test_an_atomic_needs_no_index() -> None:
    def kernel(x_ref: td.Ref, start_ref: td.Ref, out_ref: td.Ref) -> None:
        td.atomic_add(out_ref, x_ref[...])

    total = td.pallas_call(kernel, X, grid=3, input_output_aliases={1: 0}, interpret="checked")
    assert total(X, X.copy()).tolist() == (4 * X).tolist()


@pytest.mark.parametrize("annotation", [float, "float", float | None, "float | None", "Optional[float]"])
def test_an_annotation_makes_a_scalar(annotation: Any) -> None:
    def scale(x: td.Operand, factor: Any = None) -> None:
        td.output(x.shape, x.dtype)[...] = td.window(x)[...] * (1 if factor is None else factor)

    scale.__annotations__["factor"] = annotation
    assert (td.jit(scale)(X).tolist(), td.jit(scale)(X, 0.5).tolist()) == (X.tolist(), (X / 2).tolist())


def test_control_carries_nested_state() -> None:
    def function(x: td.Value) -> Any:
        def step(i: td.Value, state: dict[str, Any]) -> dict[str, Any]:
            return {"x": td.cond(i % 2 == 0, lambda x: x * 2, lambda x: x + 1, state["x"]), "n": [state["n"][0] + i]}

        state = td.fori_loop(0, 3, step, {"x": x, "n": [0]})
        return td.fori_loop(0, 2, lambda i, x: x + i, state["x"] + state["n"][0], unroll=True)

    assert run(function, X).tolist() == ((X * 2 + 1) * 2 + 4).tolist()


def test_one_trace_serves_all_sizes_and_scalars() -> None:
    traces = []

    @td.jit
    def scale(x: td.Operand, bias: Any = None, *, factor: float = 1.0, block: int = 4) -> None:
        traces.append((block, bool(x.shape[0] > 100)))
        i = td.parallel(td.cdiv(x.shape[0], block))
        value = td.window(x, block=(block,), index=i)[...] * factor
        out = td.output(x.shape, x.dtype, block=(block,), index=i)
        out[...] = value if bias is None else value + td.window(bias)[...]

    for count in (1, 5, 8):
        assert scale(X[:count], factor=np.float32(count)).tolist() == (X[:count] * count).tolist()
    assert len(traces) == 1
    assert scale(X, np.array(np.float32(2)), block=2).tolist() == (X + 2).tolist()
    scale(np.zeros(200, np.float32))
    assert traces == [(4, False), (2, False), (4, True)]


def test_a_float_is_weak_when_it_is_left_out_too() -> None:
    @td.jit
    def scale(x: td.Operand, factor: float = 0.1) -> None:
        td.require(factor > 0, "the factor is positive")
        value = td.window(x)[...] * factor
        td.output(x.shape, value.dtype)[...] = value

    for x in X.astype(np.float16), X.astype(np.float64):
        for result in scale(x), scale(x, 0.1):
            np.testing.assert_array_equal(result, x * 0.1, strict=True)


def test_numpys_scalars_stand_for_pythons() -> None:
    count, factor = np.int64(2), np.float32(0.5)

    @td.jit
    def head(x: td.Operand, count: Any = count, factor: Any = factor) -> None:
        td.output((count,), x.dtype)[...] = td.window(x)[:count] * factor

    assert (head(X).tolist(), head(X, 3, 2.0).tolist()) == ([0.5, 1], [2, 4, 6])
    integers = X.astype(np.int32)
    np.testing.assert_array_equal(td.pointwise(td.add)(integers, np.True_), integers + 1, strict=True)


def test_the_form_of_a_result_does_not_depend_on_earlier_calls() -> None:
    @td.jit
    def copies(x: td.Operand, *, count: int = 1, wrapped: bool = False) -> Any:
        value, outputs = td.window(x)[...], [td.output(x.shape, x.dtype) for _ in range(count)]
        for out in outputs:
            out[...] = value
        return outputs if count > 1 or wrapped else outputs[0]

    assert [type(copies(X, count=count)) for count in (1, 2, 1)] == [np.ndarray, tuple, np.ndarray]
    with pytest.raises(td.KernelError, match="bare in one call and in a tuple in another"):
        copies(X, wrapped=True)


def test_an_input_that_is_left_out_keeps_its_place() -> None:
    @td.jit(inputs=["x", "bias", "gain", "unused"])
    def affine(*arrays: Any) -> None:
        x, bias, gain = (0 if array is None else td.window(array)[...] for array in arrays)
        td.output((8,), td.float32)[...] = x * gain + bias

    assert affine(X, None, X).tolist() == (X * X).tolist()


def test_none_reaches_a_function_that_can_take_it() -> None:
    @td.jit
    def clip(x: td.Operand, bias: Any, low: float | None = 2.0, high: Any = 7, *, scale: int = 2) -> None:
        value = td.window(x)[...] + (0 if bias is None else td.window(bias)[...])
        value = value if low is None else td.maximum(value, low)
        td.output(x.shape, x.dtype)[...] = (value if high is None else td.minimum(value, high)) * scale

    assert clip(X, X).tolist() == (2 * np.minimum(2 * X, 7)).tolist()
    assert clip(X, None).tolist() == (2 * X.clip(2, 7)).tolist()
    assert clip.options(on="checked")(X, None, None, high=None, scale=None).tolist() == (2 * X).tolist()


def test_an_alias_needs_no_window() -> None:
    @td.jit(on="checked")
    def count(keys: td.Operand, counts: td.Operand) -> None:
        key = td.window(keys, block=4, index=td.parallel(keys.shape[0] // 4))[...]
        td.atomic_add(td.output(counts.shape, counts.dtype, alias=counts), key, 1)

    assert count(np.array([0, 2, 2, 1, 2, 0, 2, 2]), np.ones(3, np.int32)).tolist() == [3, 2, 6]


def test_an_error_names_its_python_line() -> None:
    def mismatched(x: td.Value) -> td.Value:
        return x + x[:3]

    with pytest.raises(td.KernelError, match=rf"test_kernel\.py:{mismatched.__code__.co_firstlineno + 1}: .* add: "):
        run(mismatched, X)


@pytest.mark.parametrize(
    ("function", "error", "words"),
    [
        (lambda x: x if x.sum() > 0 else -x, td.KernelError, "use when, where"),
        (lambda x: x + X, TypeError, "pass an array to the kernel as an input"),
        (lambda x: x[0, 0], IndexError, "too many indices"),
        (lambda x: td.program_id(0), td.KernelError, "no axis 0 in a grid of rank 0"),
        (lambda x: add(X, X), td.KernelError, "called while a kernel is traced"),
        (lambda x: td.fori_loop(0, 2, lambda i, s: (x,), (x, x)), td.KernelError, "must keep its form"),
        (lambda x: td.fori_loop(0, 2, lambda i, s: s + x, 0.0), td.KernelError, "dtype of its initial value"),
        (lambda x: x[x.argmax() :], td.KernelError, r"use ds\(start, size\)"),
        (lambda x: np.where(x > 0, x, 0), TypeError, "NumPy's where cannot"),
        (lambda x: td.variable(x) * 2, TypeError, "not Ref; load it"),
        (lambda x: td.where(td.variable(x) == 1, x, 0), TypeError, "not Ref; load it"),
        (lambda x: x if td.variable(False) else -x, TypeError, "not Ref; load it"),
        (lambda x: td.store(x, 0), TypeError, "a ref is needed here, not Value"),
        (lambda x: td.atomic_cas(x, 0, 1), TypeError, "a ref is needed here, not Value"),
        (lambda x: td.load(x), TypeError, "a ref is needed here, not Value"),
        (lambda x: td.fori_loop(0, 2, lambda i, _: td.is_last(i), x, unroll=True), td.KernelError, "is_last: "),
        (lambda x: td.sum(td.variable(x)), TypeError, "not Ref; load it"),  # type: ignore[arg-type]
        (lambda x: td.variable(x).sum(), AttributeError, "'sum'; load it"),  # type: ignore[attr-defined]
        (lambda x: td.store(td.variable(x), ..., x, x > 0), TypeError, "a mask goes by keyword"),
        (lambda x: td.debug_print(x), TypeError, "a text first"),
        (lambda x: 1 // 0, ZeroDivisionError, "division"),
    ],
)
def test_a_bodys_mistakes_arrive_as_exceptions(function: Any, error: type[Exception], words: str) -> None:
    with pytest.raises(error, match=words):
        run(function, X)


def test_a_value_cannot_outlive_its_trace() -> None:
    kept: list[td.Value] = []

    def keep(x: td.Value) -> td.Value:
        kept.append(x)
        return x

    run(keep, X)
    with pytest.raises(td.KernelError, match="only inside a kernel"):
        kept[0] + 1
    with pytest.raises(td.KernelError, match="outside the trace that made it"):
        run(lambda x: x + kept[0], X)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: add(X), TypeError, "'y' is missing"),
        (lambda: add(X, X, X), TypeError, "2 arguments by position"),
        (lambda: add(X, X, x=X), td.ArgumentError, "given twice"),
        (lambda: add(X, [1.0]), TypeError, "not list"),
        (lambda: doubled(-(2**63) - 1), td.ArgumentError, "more than 64 bits"),
        (lambda: add(X, X, blok=4), td.ArgumentError, "blok"),
        (lambda: add(X, X, out=X[:4].copy()), td.ArgumentError, "out"),
        (lambda: td.pointwise(lambda x: (x, x), output_dtypes=[None] * 2)(X, out=X.copy()), td.ArgumentError, "out1"),
        (lambda: td.pallas_call(lambda x, *outputs: None, [X, X])(X, out=X.copy()), td.ArgumentError, "out1"),
        (lambda: add(X, X, on="cuda:999"), td.NoDeviceError, "(?i)cuda"),
        (lambda: add(X, X, on=td.devices()[0]), td.ArgumentError, "takes a mode such as"),  # type: ignore[arg-type]
        (lambda: add(X, 2.0), td.KernelError, "annotates 'y' as float or int"),
        (lambda: td.jit(lambda x: x * 2)(X), TypeError, "compute in the kernel of a pallas_call"),
        (lambda: td.jit(lambda x, out: None), TypeError, "cannot name a parameter 'out'"),
        (
            lambda: td.pallas_call(lambda x, out: None, X)(X, X),
            td.KernelError,
            r"here 3, but this one takes \(x, out\)",
        ),
        (lambda: td.pointwise(lambda on: on), TypeError, "cannot name a parameter 'on'"),
        (lambda: td.gemm_with(lambda product, bias: product), TypeError, "'bias', which ops.gemm has"),
        (lambda: add(X, X, block=np.complex64(4)), TypeError, "not complex"),
        (lambda: td.jit(lambda x: td.window(X))(X), TypeError, "an array of the call"),  # type: ignore[arg-type]
        (lambda: td.pallas_call(add_kernel, X)(None, X, X), TypeError, "input 0 is None"),
        (lambda: td.pallas_call(add_kernel, X, grid=2, grid_spec=td.GridSpec()), TypeError, "grid= would be ignored"),
        (lambda: td.pallas_call(add_kernel, X, num_scalar_prefetch=3)(X, X), td.KernelError, "3 of 2 inputs"),
        (
            lambda: td.pallas_call(add_kernel, X, input_output_aliases={0: 0, 1: 0})(X.copy(), X.copy()),
            td.KernelError,
            "output 0 is the alias of two inputs",
        ),
        (lambda: td.pallas_call(lambda x, out: None, X.shape), TypeError, "out_shape needs a shape and a dtype"),
        (lambda: copy_with(td.BlockSpec((8,), lambda i: i)), td.KernelError, r"test_kernel\.py:\d+: an index map gets"),
        (lambda: copy_with(td.BlockSpec((8,), lambda: (0, 0))), td.KernelError, "in its block= but 2 in its index="),
        (lambda: copy_with((8,)), TypeError, "is a BlockSpec or None"),
        (lambda: td.BlockSpec(lambda i: i, (8,)), TypeError, "a tuple of sides and then"),  # type: ignore[arg-type]
        (lambda: td.pointwise(lambda x: x, unpromoted=["y"]), td.ArgumentError, "the inputs are x"),
        (lambda: td.assert_same(lambda x: x, X), TypeError, "takes a kernel"),  # type: ignore[arg-type]
        (lambda: td.load_kernel("absent.td"), td.FileError, "absent.td"),
    ],
)
def test_a_bad_call_says_why(call: Any, error: type[Exception], words: str) -> None:
    with pytest.raises(error, match=words):
        call()


def test_a_race_is_found_at_its_line_and_drawn() -> None:
    def total(x_ref: td.Ref, sum_ref: td.Ref) -> None:
        sum_ref[...] = x_ref[...]

    spec = td.BlockSpec((4,), lambda i: i)
    racy = td.pallas_call(total, X[:4], grid=2, in_specs=[spec], dimension_semantics=["parallel"], interpret="checked")
    with pytest.raises(td.FindingError, match=r"sum_ref\[...\] = x_ref") as caught:
        racy(X)
    (finding,) = caught.value.findings
    assert (finding.kind, finding.file, finding.line) == ("race", __file__, total.__code__.co_firstlineno + 1)
    assert {finding.point, finding.other_point} == {(0,), (1,)}
    picture = racy.view(X)
    assert "race" in picture.html
    assert picture._repr_html_().count("<") == 2


def test_a_bad_window_is_blamed_on_its_spec() -> None:
    line = inspect.stack()[0].lineno + 1
    spec = td.BlockSpec((8,), lambda i: i + 3)
    with pytest.raises(td.FindingError) as caught:
        td.pallas_call(lambda x, out: td.store(out, x[...]), X, grid=1, in_specs=[spec], interpret="checked")(X)
    assert (caught.value.findings[0].kind, caught.value.findings[0].line) == ("window-out-of-range", line)


def test_prints_and_checks(capsys: pytest.CaptureFixture[str]) -> None:
    def function(x: td.Value) -> td.Value:
        td.debug_print("sum", x.astype(td.int32).sum())
        td.debug_check(x > 0, "x is positive")
        return x

    run(function, X)
    assert "sum 36" in capsys.readouterr().out
    with pytest.raises(td.FindingError, match="x is positive"):
        run(function, -X)


def test_templates_and_ready_ops() -> None:
    a = X.reshape(2, 4)
    both = td.pointwise(lambda x, y: (x * y, x > y), output_dtypes=[None, td.bool_])
    product, greater = both(a.T, X[2:4].astype(np.int32))
    assert (product.tolist(), greater.tolist()) == ((a.T * X[2:4]).tolist(), (X[2:4] < a.T).tolist())
    fused = td.gemm_with(lambda product, shift: td.maximum(product - shift, 0))
    assert fused(a, a, 40 * X[:2]).tolist() == np.maximum(a @ a.T - 40 * X[:2], 0).tolist()
    assert td.ops.sum(a, axis=0).tolist() == a.sum(0).tolist()
    shapes = td.ShapeDtypeStruct((3, 5), "f16"), td.ShapeDtypeStruct((7, 5), np.float16)
    assert td.ops.gemm.output_shapes(*shapes) == (td.ShapeDtypeStruct((3, 7), td.float16),)


def test_an_operator_is_timed_and_tuned_with_no_output_given(tmp_path: Path) -> None:
    softmax = td.ops.softmax.options(on="interp")
    assert softmax.time(X) > 0
    tuning = softmax.tune(X, space={"warps": [2]}, file=tmp_path / "tuning")
    assert [trial.outcome for trial in tuning.trials] == ["timed", "timed"]


def test_a_saved_kernel_serves_other_sizes(tmp_path: Path) -> None:
    add.save(tmp_path / "add.td", X, X, block=2)
    assert td.load_kernel(tmp_path / "add.td", ["x", "y"])(X[:5], X[:5]).tolist() == (2 * X[:5]).tolist()


def test_the_readmes_gemm_reaches_the_tensor_cores() -> None:
    gemm, like = run_examples("README.md")["gemm"], td.ShapeDtypeStruct((4096, 4096), td.float16)
    source = gemm.emit(like, like, target="sm_90a")
    assert "wgmma" in source and "cp.async.bulk" in source
    assert gemm.emit(like, like).count(" dot ") == 1
    assert "add" in add.explain(X, X, target="opencl")


def test_the_tuner_skips_what_a_body_refuses(tmp_path: Path) -> None:
    @td.jit(on="interp")
    def clone(x: td.Operand, *, block: int = 4) -> None:
        if block == 3:
            raise ValueError("three is no good")
        i = td.parallel(td.cdiv(x.shape[0], block))
        td.output(x.shape, x.dtype, block=(block,), index=i)[...] = td.window(x, block=(block,), index=i)[...]

    tuning = clone.tune(X, space={"block": [2, 3]}, file=tmp_path / "tuning")
    assert [trial.outcome for trial in tuning.trials] == ["timed", "timed", "unfit"]
    assert "three is no good" in str(tuning)
    assert clone(X).tolist() == X.tolist()
    assert clone.time(X) > 0


def test_a_tuned_config_that_the_body_refuses_gives_way(tmp_path: Path) -> None:
    @td.jit(on="interp")
    def clone(x: td.Operand, *, block: int = 1) -> None:
        assert x.shape[0] % block == 0
        td.debug_check(x.shape[0] != 9001, "the size is lucky")
        i = td.parallel(x.shape[0] // block)
        td.output(x.shape, x.dtype, block=(block,), index=i)[...] = td.window(x, block=(block,), index=i)[...]

    x = np.arange(1 << 14, dtype=np.float32)
    clone.tune(x, space={"block": [1024]}, file=tmp_path / "tuning")
    with pytest.raises(td.FindingError, match="the size is lucky"):
        clone(x[:9001])
    np.testing.assert_array_equal(clone(x[1:]), x[1:])


def test_assert_same_passes_and_fails() -> None:
    modes = [device.mode for device in td.devices() if device.target]
    if not modes:
        pytest.skip("there is no CUDA or OpenCL device")
    x = np.random.default_rng(0).standard_normal(512).astype(np.float32)
    sine = td.pallas_call(lambda x, out: td.store(out, td.sin(x[...]) + td.cumsum(x[...])), x).options(on=modes[0])
    np.testing.assert_allclose(td.assert_same(sine, x), np.sin(x) + np.cumsum(x), atol=1e-4)
    with pytest.raises(AssertionError, match=r"test_kernel\.py"):
        td.assert_same(sine, x, atol=1e-30)


def test_assert_same_passes_on_a_keyword_named_as_its_own() -> None:
    @td.jit(on="interp", like="sm_90a")
    def flag(x: td.Operand, *, exact: bool = False) -> None:
        td.output(x.shape, x.dtype)[...] = td.window(x)[...] + exact

    assert td.assert_same(functools.partial(flag, exact=True), X, exact=True).tolist() == (X + 1).tolist()


def test_assert_same_passes_only_what_it_could_check() -> None:
    x = np.random.default_rng(0).standard_normal((4, 1000), np.float32)
    total = td.ops.sum.options(on="interp", like="sm_90a")
    assert td.assert_same(total, x).tolist() == td.assert_same(total, x, atol=1e-3).tolist() == total(x).tolist()
    assert td.assert_same(total, x.round(), atol=0).tolist() == x.round().sum(axis=1).tolist()
    for zero in "atol", "rtol", "ulps":
        with pytest.raises(td.DifferenceError):
            td.assert_same(total, x, **{zero: 0})  # type: ignore[arg-type]
    with pytest.raises(td.NoDeviceError):
        td.assert_same(td.ops.sum, x, on="interp")

    def unbounded(x: td.Ref, out: td.Ref) -> None:
        out[...] = 1 / (x[...] - x[...].mean(axis=1, keepdims=True)).sum(axis=1)

    with pytest.raises(td.DifferenceError):
        td.assert_same(td.pallas_call(unbounded, x[:, 0]).options(on="interp", like="sm_90a"), x)


@td.pointwise
def doubled(x: td.Value) -> td.Value:
    return 2 * x


def test_a_kernel_is_copied_and_pickled_as_a_function_is() -> None:
    assert copy.deepcopy([add])[0] is add
    assert pickle.loads(pickle.dumps([add, doubled, td.ops.softmax])) == [add, doubled, td.ops.softmax]
    with pytest.raises(td.ArgumentError, match="`warps` is 3"):
        pickle.loads(pickle.dumps(add.options(warps=3).options(on="checked")))(X, X)


def test_a_kernel_and_its_arrays_are_freed() -> None:
    x = X.copy()
    kernel = td.pointwise(lambda x: x + 1)
    watched = [weakref.ref(each) for each in (x, kernel, kernel(x))]
    del x, kernel
    gc.collect()
    assert [each() for each in watched] == [None] * 3
