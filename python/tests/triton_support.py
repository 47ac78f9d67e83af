"""What the tests of the Triton front end share."""

import pytest

import tandem as td

torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")
tl = triton.language
front_end = pytest.importorskip("tandem.triton")

_DEVICES = {device.mode.partition(":")[0] for device in td.devices()}
MODES = ["interp", "checked", "cuda" if "cuda" in _DEVICES else pytest.param("sim:sm_90a", marks=pytest.mark.large)]
MODES += [pytest.param("opencl", marks=pytest.mark.large)] if "opencl" in _DEVICES and "cuda" not in _DEVICES else []


@pytest.fixture(scope="module")
def mode(request):
    front_end.enable(on := getattr(request, "param", "checked"))
    torch.manual_seed(0)
    yield on
    front_end.disable()


def run(kernel, *inputs, out, grid=1, **constants):
    """Launches a kernel whose last array is its result. `out` is that array's length, or its length and dtype."""
    length, dtype = out if isinstance(out, tuple) else (out, torch.float32)
    result = torch.zeros(length, dtype=dtype, device="cuda")
    kernel[(grid,)](*inputs, result, **constants)
    return result
