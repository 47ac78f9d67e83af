"""The kernels of bench/suite/tensor at small, ragged sizes, and their plans at full size."""

import sys
from pathlib import Path

import pytest

import tandem as td

torch = pytest.importorskip("torch")
pytest.importorskip("triton")
sys.path.insert(0, str(Path(__file__).parents[2]))
from bench.suite.harness import rel_error  # noqa: E402
from bench.suite.tensor import NAMES, TOLERANCE, contenders, load  # noqa: E402

TARGETS = {device.mode: device.target for device in td.devices() if device.mode == "cuda:0"}
TARGETS |= {"sim:sm_90a": "sm_90a", "sim:sm_80": "sm_80"}
each_kernel = pytest.mark.parametrize("name", NAMES)


def results(case, count=1, **options):
    runs = list(contenders(case, lambda kernel, *a, **k: kernel.options(**options)(*a, **k)))[:count]
    return [list(out) if isinstance(out := run(), (tuple, list)) else [out] for _, run in runs]


@each_kernel
def test_it_is_right_and_has_no_finding(name):
    case = load(name, "cpu", full=False)
    wanted = case.reference()
    assert rel_error(results(case, on="checked")[0], wanted if isinstance(wanted, tuple) else [wanted]) < TOLERANCE


@each_kernel
@pytest.mark.parametrize("mode", TARGETS)
def test_a_device_gives_the_predicted_bits(name, mode):
    case, count = load(name, "cpu", full=False), 3 if mode.startswith("cuda") else 1
    got, wanted = results(case, count, on=mode, watchdog=True), results(case, count, on="interp", like=TARGETS[mode])
    torch.testing.assert_close(got, wanted, rtol=0, atol=0)


@each_kernel
def test_its_loop_is_asynchronous_and_explained(name):
    plans = []

    def explain(kernel, *arrays, **params):
        shapes = [td.ShapeDtypeStruct(tuple(x.shape), x.dtype) for x in arrays]
        plans.append(kernel.explain(*shapes, target="sm_90a", **params))
        outs = kernel.output_shapes(*shapes, **params)
        outs = [torch.empty(x.shape, dtype=getattr(torch, x.dtype.name), device="meta") for x in outs]
        return outs if len(outs) > 1 else outs[0]

    next(contenders(load(name, "meta", full=True), explain))[1]()
    assert "wgmma" in plans[-1] and "TMA" in plans[-1] and "bound by" in plans[-1]
    assert not any("synchronous" in plan for plan in plans)
