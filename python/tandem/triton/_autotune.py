"""`triton.autotune` where time means nothing: the first config that compiles wins, and on request all are compared."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
from triton.runtime.autotuner import Autotuner

import tandem as td

from . import _settings
from ._call import Call
from ._launch import interceptor

_bench = Autotuner._bench
# Of the largest element, by the size of the narrowest float that a kernel takes. A sum's order changes with the blocks.
_TOLERANCES = {1: 0.25, 2: 2e-2, 4: 2e-3, 8: 1e-9}


class _Tuning:
    """The configs that have been tried for one set of arguments."""

    def __init__(self, arguments: object) -> None:
        self.arguments = arguments
        self.winner: Any = None
        self._expected: dict[str, torch.Tensor] = {}

    def compare(self, config: Any, call: Call, run: Callable[[], None]) -> None:
        """Runs a config, and puts memory back as it was."""
        written = {call.function.parameters[n].name: x for n, x in call.pointers.items() if n in call.function.written}
        memories = [pointer.span.flat(td.uint8) for pointer in written.values()]
        before = [memory.clone() for memory in memories]
        try:
            run()
            results = {name: pointer.tensor.clone() for name, pointer in written.items()}
        finally:
            for memory, saved in zip(memories, before, strict=True):
                memory.copy_(saved)
        sizes = [x.tensor.element_size() for x in call.pointers.values() if x.tensor.is_floating_point()]
        for name, result in results.items():
            if difference := _difference(self._expected.setdefault(name, result), result, min(sizes, default=8)):
                raise td.DifferenceError(
                    f'kernel "{call.function.name}": two configs disagree on "{name}", {difference}\n'
                    f"  {self.winner}\n  {config}"
                )


def _difference(expected: torch.Tensor, actual: torch.Tensor, float_size: int) -> str | None:
    if expected.is_floating_point():
        expected, actual = expected.double(), actual.double()
        largest = float(expected.nan_to_num(0, 0, 0).abs().max()) if expected.numel() else 0
        differs = ~torch.isclose(expected, actual, 0, _TOLERANCES[float_size] * largest, equal_nan=True)
    else:
        differs = expected != actual
    if not differs.any():
        return None
    first = tuple(differs.nonzero()[0].tolist())
    return f"in {int(differs.sum())} elements: at {list(first)} they give {expected[first]} and {actual[first]}"


def _try_config(tuner: Any, *args: Any, config: Any, **meta: Any) -> list[float]:
    tuning = getattr(tuner, "_tandem_tuning", None)
    if not tuning or tuning.arguments is not tuner.nargs:
        tuning = tuner._tandem_tuning = _Tuning(tuner.nargs)
    compares = _settings.current.compares_configs
    if tuning.winner and not compares:
        return [math.inf] * 3

    def once(launch: Callable[[], None], **_: object) -> list[float]:
        launch()
        tuning.winner = tuning.winner or config
        return [0.0 if tuning.winner is config else math.inf] * 3

    token = interceptor.set(lambda call, run: tuning.compare(config, call, run) if compares else None)
    tuner.do_bench = once
    try:
        times: list[float] = _bench(tuner, *args, config=config, **meta)
        return times
    finally:
        del tuner.do_bench
        interceptor.reset(token)


def _skip_disk_cache(tuner: Any, key: object, configs: object, tune: Callable[[], None]) -> bool:
    tune()
    return False


PATCHES = [(Autotuner, "_bench", _try_config), (Autotuner, "check_disk_cache", _skip_disk_cache)]
