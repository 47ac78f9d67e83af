"""Nested tuples, lists and dicts of values, which JAX calls pytrees. None is a tree with no leaves."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ._errors import KernelError


def _has_form_of(other: Any, tree: Any) -> bool:
    if isinstance(tree, dict):
        return isinstance(other, dict) and other.keys() == tree.keys()
    if isinstance(tree, tuple | list):
        return isinstance(other, tuple | list) and len(other) == len(tree)
    return (other is None) == (tree is None)


def map_tree(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """Applies a function to the leaves of trees that have one form."""
    for other in others:
        if not _has_form_of(other, tree):
            raise KernelError(f"the state must keep its form, but {other!r} takes the place of {tree!r}")
    if isinstance(tree, dict):
        return {key: map_tree(function, tree[key], *(other[key] for other in others)) for key in tree}
    if isinstance(tree, tuple | list):
        items = [map_tree(function, *parts) for parts in zip(tree, *others, strict=True)]
        return getattr(tree, "_make", type(tree))(items)
    return None if tree is None else function(tree, *others)


def leaves(tree: Any, like: Any) -> list[Any]:
    """In the order that they have in `like`."""
    found: list[Any] = []
    map_tree(lambda _, leaf: found.append(leaf), like, tree)
    return found
