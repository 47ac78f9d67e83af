"""XLA's custom calls, and tandem's own kernels under JAX's transformations."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from jax_support import MODES, assert_close, jax, normal

import tandem as td

ROOT = Path(__file__).parents[2]

# Ours and XLA's name for each struct, and then for each of its fields.
STRUCTS = """
version Api_Version major=major_version minor=minor_version
metadata Metadata version=api_version traits=traits
metadata_extension Metadata_Extension extension.type=extension_base.type metadata=metadata
buffer Buffer data=data
buffers Args count=size at=args
buffers Rets count=size at=rets
scalar Scalar value=value
attributes Attrs count=size types=types at=attrs
error_request Error_Create_Args message=message code=errc
stream_request Stream_Get_Args context=ctx stream=stream
ordinal_request DeviceOrdinal_Get_Args context=ctx ordinal=device_ordinal
api Api create_error=XLA_FFI_Error_Create get_stream=XLA_FFI_Stream_Get get_ordinal=XLA_FFI_DeviceOrdinal_Get
frame CallFrame header.extensions=extension_start api=api context=ctx operands=args results=rets attributes=attrs
"""


def test_the_declarations_match_jaxlibs_header():
    facts = [
        "XLA_MAJOR == XLA_FFI_API_MAJOR && XLA_MINOR <= XLA_FFI_API_MINOR",
        "XLA_METADATA_EXTENSION == (int)XLA_FFI_Extension_Metadata",
        "XLA_SCALAR_ATTRIBUTE == (int)XLA_FFI_AttrType_SCALAR",
        "XLA_FAILED_PRECONDITION == (int)XLA_FFI_Error_Code_FAILED_PRECONDITION",
    ]
    for ours, theirs, *fields in map(str.split, STRUCTS.strip().splitlines()):
        pairs = (field.split("=") for field in fields)
        facts += [f"offsetof(xla_{ours}, {a}) == offsetof(struct XLA_FFI_{theirs}, {b})" for a, b in pairs]
    source = "".join(f'_Static_assert({fact}, "{fact}");\n' for fact in facts)
    headers = ["-include", f"{jax.ffi.include_dir()}/xla/ffi/api/c_api.h", "-include", ROOT / "python/native/xla.h"]
    subprocess.run(["cc", "-fsyntax-only", *headers, "-x", "c", "-"], input=source, text=True, check=True)


@td.jit
def scale_and_count(x, counts, *, factor: float = 2.0):
    i = td.parallel(td.cdiv(x.shape[0], 8))
    block = {"block": [8], "index": [i]}
    scaled, old = td.output(x.shape, x.dtype, **block), td.window(counts, **block)
    counted = td.output(counts.shape, counts.dtype, alias=counts, **block)
    scaled[...], counted[...] = td.window(x, **block)[...] * factor, old[...] + 1
    return scaled, counted


@pytest.mark.parametrize("mode", MODES)
def test_a_kernel_under_jit_and_vmap(mode):
    def twice(x, counts):
        return scale_and_count(*scale_and_count(x, counts, on=mode), factor=5.0, on=mode), counts

    x, counts = normal(3, 20), np.arange(20, dtype=np.int32)
    assert_close(jax.jit(twice)(x[0], counts), (x[0] * 2 * 5, counts + 2, counts))
    assert_close(jax.vmap(twice, (0, None))(x, counts)[0], (x * 2 * 5, np.tile(counts + 2, (3, 1))))


def test_operators_under_jit_with_a_custom_gradient():
    @jax.custom_vjp
    def linear(x, w):
        return td.ops.gemm(x, w)

    linear.defvjp(lambda x, w: (linear(x, w), (x, w)), lambda xw, g: (linear(g, xw[1].T), linear(g.T, xw[0].T)))
    x, w = normal(5, 7), normal(3, 7)
    ones = np.ones((5, 3), np.float32)
    assert_close(jax.jit(jax.grad(lambda *xw: linear(*xw).sum(), (0, 1)))(x, w), (ones @ w, ones.T @ x), 1e-5)
    assert_close(jax.jit(td.ops.softmax)(x), jax.nn.softmax(x), 1e-6)


def test_a_bad_call_is_refused_while_jax_traces():
    x = normal(4)
    with pytest.raises(td.ArgumentError, match="out="):
        jax.jit(lambda x: td.ops.softmax(x, out=x))(x)
    with pytest.raises(td.ArgumentError):
        jax.jit(td.ops.gemm)(normal(2, 3), normal(2, 4))
    with pytest.raises(td.ArgumentError, match="x64"):
        jax.jit(td.pointwise(lambda x: x, output_dtypes=[td.float64]))(x)


def test_the_examples_of_the_docs(capsys):
    page = (ROOT / "docs/pallas.md").read_text()
    examples = re.findall(r"```python\n(.*?)```\n\n```\n(.*?)```", page, re.DOTALL)
    assert len(examples) == page.count("```python")
    for code, printed in examples:
        exec(code, {})
        td.jax.disable()
        assert capsys.readouterr().out == printed


def test_an_unknown_version_of_jax_is_refused(monkeypatch):
    monkeypatch.setattr(jax, "__version_info__", (0, 9, 2))
    monkeypatch.delitem(sys.modules, "tandem.jax")
    with pytest.raises(ImportError, match=r"0\.10"):
        __import__("tandem.jax")


PROGRAM = f"""
import jax, numpy as np
from {"jax" if jax.__version_info__ >= (0, 12) else "jax.experimental"} import pallas as pl

def kernel(x_ref, out_ref):
    out_ref[...] = x_ref[pl.ds(x_ref[0], 4)]

call = jax.jit(pl.pallas_call(kernel, jax.ShapeDtypeStruct((4,), np.int32)))
print(call(np.arange(4)))
print(call(np.arange(4) + 1))
"""


@pytest.mark.large
def test_the_command_runs_a_program_unchanged(tmp_path):
    (program := tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "tandem", "--on", "checked", "--explain", program]
    ended = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (ended.returncode, ended.stdout.splitlines()[-1]) == (1, "[0 1 2 3]")
    assert 'Kernel "kernel"' in ended.stdout
    assert f"FindingError: {program}:6:" in ended.stderr
