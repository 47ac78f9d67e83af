"""The public names and parameters are those on record, no fewer and no more. `make python-interface` records them."""

import importlib
import inspect
from collections.abc import Iterator
from pathlib import Path

import pytest

import tandem
import tandem.ops

RECORD = Path(__file__).parents[2] / "tests/release/python_interface.txt"
# Only the package makes these, so their constructors may change.
MADE_BY_THE_PACKAGE = {"DType", "Device", "Finding", "Kernel", "Operand", "Picture", "Ref", "Trial", "Tuning", "Value"}
MADE_BY_THE_PACKAGE |= {"torch.Fallback", "torch.Fused", "torch.GraphReport", "torch.Report"}


def is_ours(thing: object) -> bool:
    return str(getattr(thing, "__module__", "")).startswith("tandem")


def facts_of(path: str, thing: object) -> Iterator[str]:
    yield path
    if not is_ours(thing):
        return
    if inspect.isfunction(thing):
        for place, parameter in enumerate(inspect.signature(thing).parameters.values()):
            if parameter.kind is parameter.KEYWORD_ONLY:
                yield f"{path}({parameter.name}=)"
            elif parameter.kind is parameter.POSITIONAL_OR_KEYWORD and parameter.name != "self":
                yield f"{path}({parameter.name} at {place})"
    elif inspect.isclass(thing):
        for base in filter(is_ours, thing.__mro__):
            for name in {*vars(base), *inspect.get_annotations(base)}:
                if (name == "__init__" and path not in MADE_BY_THE_PACKAGE) or not name.startswith("_"):
                    yield from facts_of(f"{path}.{name}", vars(base).get(name))


def interface() -> set[str]:
    public = {name: getattr(tandem, name) for name in tandem.__all__}
    for name, thing in vars(tandem.ops).items():
        if not name.startswith("_") and is_ours(thing):
            public[f"ops.{name}"] = thing
    return {fact for name, thing in public.items() for fact in facts_of(name, thing)}


def torch_interface() -> set[str]:
    module = importlib.import_module("tandem.torch")
    return {fact for name in module.__all__ for fact in facts_of(f"torch.{name}", getattr(module, name))}


def recorded(*, of_torch: bool) -> set[str]:
    return {fact for fact in RECORD.read_text().splitlines() if fact.startswith("torch.") == of_torch}


def test_keeps_every_released_name() -> None:
    assert interface() == recorded(of_torch=False)


def test_keeps_every_released_name_for_torch() -> None:
    pytest.importorskip("torch")
    assert torch_interface() == recorded(of_torch=True)


if __name__ == "__main__":
    RECORD.write_text("".join(f"{fact}\n" for fact in sorted(interface() | torch_interface())))
