"""Tensor-core kernels as users write them, each with its peers. A module's `case(make, full)` gives a `Case`."""

import importlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

NAMES = (
    "flash_backward", "mla_decode", "fp8_block_gemm", "fused_moe", "swiglu", "conv3x3", "masked_gemm", "weight_grad",
    "gated_grad", "logits_lse",
)  # fmt: skip
OPTIONS = ("warps", "stages", "split", "cluster")
TOLERANCE = 2e-2


def load(name: str, device: str, full: bool) -> Any:
    import torch

    from .common import Maker

    torch.manual_seed(0)
    return importlib.import_module(f".{name}", __package__).case(Maker(device), full)


def contenders(case: Any, act: Callable[..., Any]) -> Iterator[tuple[str, Callable[[], Any]]]:
    """A function for each config, which hands its kernels to `act`. `plain` marks a kernel that takes no options."""

    def call(options: dict[str, int], kernel: Any, *args: Any, plain: bool = False, **kwargs: Any) -> Any:
        return act(kernel.options(**options) if options and not plain else kernel, *args, **kwargs)

    for config in case.configs:
        options = {key: value for key, value in config.items() if key in OPTIONS}
        parameters = {key: value for key, value in config.items() if key not in OPTIONS}
        label = ",".join(f"{key}={value}" for key, value in config.items())
        yield label, partial(case.tandem, partial(call, options), **parameters)
