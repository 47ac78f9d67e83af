"""Lets groups that do not depend on each other share a launch, as the rotations of queries and keys do.

Each keeps its own blocks, and takes a range of the grid."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from ._graph import may_keep_inputs
from ._sizes import Hint, product
from ._steps import Call, Group, Step, device_of
from ._terms import Buffer

Bundle: TypeAlias = list[Group]
MOST_GROUPS, MOST_OPERANDS = 8, 32
# How many launches back a group looks. Its results then take memory for that much longer.
DISTANCE = 4
# The size of a block suits its reductions, so only those that are too small for that to matter share a launch.
SMALL_ELEMENTS = 1 << 17


def bundled(steps: Sequence[Step], hint: Hint) -> list[Step | Bundle]:
    """With every group in a bundle."""
    result: list[Step | Bundle] = []
    shown: dict[Buffer, set[Buffer]] = {}  # the buffers whose memory one of PyTorch's results may be

    def reads(step: Step) -> set[Buffer]:
        return set(step.reads).union(*(shown.get(buffer, ()) for buffer in step.reads))

    def must_follow(group: Group, earlier: Step) -> bool:
        if isinstance(earlier, Call) and may_keep_inputs(earlier.node):
            return True
        if reads(group) & set(earlier.writes) or reads(earlier) & set(group.writes):
            return True
        are_parts = group.is_part and isinstance(earlier, Group) and earlier.is_part
        return not are_parts and bool(set(group.writes) & set(earlier.writes))

    def host_for(group: Group) -> Bundle | None:
        for earlier in reversed(result[-DISTANCE:]):
            if any(must_follow(group, step) for step in (earlier if isinstance(earlier, list) else [earlier])):
                break
            if isinstance(earlier, list) and _suit_one_launch([*earlier, group], hint):
                return earlier
        return None

    for step in steps:
        if isinstance(step, Call) and may_keep_inputs(step.node):
            shown[step.buffer] = reads(step)
        if not isinstance(step, Group):
            result.append(step)
        elif host := host_for(step):
            host.append(step)
        else:
            result.append([step])
    return result


def _suit_one_launch(groups: Bundle, hint: Hint) -> bool:
    if len(groups) > MOST_GROUPS or sum(len(group.stores) + len(group.loads) for group in groups) > MOST_OPERANDS:
        return False
    has_growing_row = any(not isinstance(group.sizes[axis], int) for group in groups for axis in group.row)
    if has_growing_row or any(group.cut or device_of(group) != device_of(groups[0]) for group in groups):
        return False
    are_small = all(hint(product(*group.sizes)) <= SMALL_ELEMENTS for group in groups)
    return are_small or not any(group.row for group in groups)
