"""Whole programs on the Triton front end: the command, the stand-in for a GPU, autotuning and the tools."""

import gc
import subprocess
import sys

import pytest
from triton_support import front_end, tl, torch, triton
from triton_support import mode as mode

import tandem as td

needs_no_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")


@triton.jit
def _double(x, out, n, BLOCK: tl.constexpr, STEP: tl.constexpr = 0):
    tl.static_assert(BLOCK >= 16)
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, 2 * tl.load(x + i, mask=i < n) + STEP, mask=i < n)


def double(x, kernel=_double, out=None, **constants):
    out = torch.empty(x.shape, device=x.device) if out is None else out
    kernel[lambda meta: (triton.cdiv(x.numel(), meta["BLOCK"]),)](x, out, x.numel(), **constants)
    return out


@needs_no_gpu
def test_a_program_sees_a_gpu_until_the_front_end_is_disabled():
    front_end.enable("interp")
    host = torch.ones(3) * 2
    moved = host.cuda()
    moved += 1
    assert (host.tolist(), moved.tolist()) == ([2] * 3, [3] * 3)
    assert moved.cuda() is moved.to("cuda") is moved
    assert moved.is_cuda and moved.device == torch.device("cuda:0") and not moved.cpu().is_cuda
    assert torch.cuda.is_available() and torch.cuda.get_device_capability() == (9, 0)
    with torch.cuda.device(moved.device), torch.device("cuda"), torch.autocast("cuda", torch.bfloat16):
        layer = torch.nn.Linear(3, 2, device="cuda").to("cuda:0")
        assert layer(torch.rand(3, generator=torch.Generator("cuda"))).dtype == torch.bfloat16
    torch.cuda.synchronize()
    front_end.disable()
    assert not torch.cuda.is_available() and not moved.is_cuda
    with pytest.raises(RuntimeError):
        double(moved, BLOCK=16)


def test_torchscript_forgets_the_stand_ins():
    known = dict(torch.jit._builtins._get_builtin_table())
    front_end.enable("interp")
    front_end.disable()
    gc.collect()
    assert torch.jit._builtins._get_builtin_table().items() <= known.items()


class _Double(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return double(x, BLOCK=16)

    @staticmethod
    def backward(ctx, grad):
        return double(grad.contiguous(), BLOCK=16)


def test_a_kernel_serves_a_forward_and_a_backward(mode):
    x = torch.rand(20, device="cuda", requires_grad=True)
    _Double.apply(x).sum().backward()
    assert x.grad.tolist() == [2] * 20


def test_torch_compile_leaves_kernels_in_the_mode(mode):
    with pytest.raises(td.FindingError):
        torch.compile(double)(torch.ones(20).cuda(), out=torch.empty(19).cuda(), BLOCK=16)


def test_autotuning_runs_one_config_or_compares_all(mode):
    def tuned(*configs):
        return triton.autotune([triton.Config(each) for each in configs], key=["n"])(_double)

    x = torch.ones(40, device="cuda")
    kernel = tuned({"BLOCK": 8}, {"BLOCK": 32}, {"BLOCK": 16})
    with front_end.record() as launches:
        assert double(x, kernel).tolist() == [2] * 40
    assert (len(launches), kernel.best_config.kwargs) == (1, {"BLOCK": 32})
    front_end.enable("checked", all_configs=True)
    with front_end.record() as launches:
        assert double(x, kernel, out=x).tolist() == [2] * 40
    assert len(launches) == 3
    with pytest.raises(td.DifferenceError):
        double(x, tuned({"BLOCK": 16}, {"BLOCK": 16, "STEP": 1}))


def test_a_recorded_launch_can_be_explained_drawn_and_compared(mode, tmp_path):
    front_end.enable("interp", like="sm_90a")
    x = torch.ones(40, device="cuda")
    with front_end.record() as launches:
        double(x, out=x, BLOCK=16)
    (launch,) = launches
    assert launch.name in launch.emit("sm_90a") and launch.name in launch.explain("opencl")
    launch.view().save(tmp_path / "launch.html")
    launch.assert_same()
    assert launch.arguments["x"].tolist() == [1] * 40 and x.tolist() == [2] * 40


SCRIPT = """
import subprocess, sys
if sys.argv[1] == "parent":
    sys.exit(subprocess.call([sys.executable, __file__, "child"]))
import torch, triton, triton.language as tl

@triton.jit
def fill(out):
    tl.store(out + tl.arange(0, 8), 1)

out = torch.empty(int(sys.argv[1]) if sys.argv[1].isdigit() else 4, device="cuda")
fill[(1,)](out)
"""


def command(*words):
    return subprocess.run([sys.executable, "-m", "tandem", *map(str, words)], capture_output=True, text=True)


@pytest.mark.parametrize(("argument", "kind"), [("parent", "index-out-of-range"), ("9", "unwritten")])
def test_the_command_checks_a_script_and_the_processes_that_it_starts(tmp_path, argument, kind):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    result = command("--on", "checked", script, argument)
    assert result.returncode == 1
    assert f'script.py:9: kernel "fill": {kind}' in result.stderr


def test_the_command_runs_code_and_modules_as_python_does():
    result = command(
        "--on", "interp", "-c", "import sys; print(sys.argv, 'torch' in sys.modules); exit(3)", "--on", "x"
    )
    assert (result.returncode, result.stdout) == (3, "['-c', '--on', 'x'] False\n")
    assert command("-m", "timeit", "-n", "1", "-r", "1").stdout.startswith("1 loop")
    assert command("--on", "nowhere", "-c", "pass").returncode == 2


def test_launch_hooks_see_each_launch(mode):
    x, names = torch.rand(20, device="cuda"), []
    double(x, BLOCK=16)
    hooks = triton.knobs.runtime.launch_exit_hook
    hooks.add(hook := lambda about: names.append(about.get()["name"]))
    try:
        double(x, BLOCK=16)
    finally:
        hooks.remove(hook)
    assert names == ["_double"]
