"""Traces a kernel's TTIR, op by op. This file has the control flow, and hands the other ops to their rules."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar

import tandem as td
from tandem import Value, _native
from tandem._values import handle

from . import _arithmetic, _libdevice, _ptx, _tiles
from ._arithmetic import select
from ._function import Function, returned
from ._layout import Layout
from ._memory import Memory
from ._ttir import Block, Op, Region, Var, branches

_RULES: dict[str, Callable[..., Any]] = {
    **_arithmetic.RULES,
    **_tiles.RULES,
    "tt.extern_elementwise": _libdevice.call,
    "tt.elementwise_inline_asm": _ptx.run,
    # A program's accesses act in order, with no barrier.
    **dict.fromkeys(("gpu.barrier", "ttg.barrier", "ttg.local_barrier"), lambda op: []),
}


class _Cell:
    """Carries an SSA value out of a region: a variable, or in a function of lanes the value so far."""

    def __init__(self, translator: Translator, var: Var) -> None:
        self._translator, self.var = translator, var
        self._value = td.zeros(_tiles.held(var.shape), var.dtype)
        self._ref = None if translator.lanes is not None else td.scratch(self._value.shape, var.dtype, name="state")

    def get(self) -> Value:
        return self._value if self._ref is None else self._ref[...]

    def set(self, x: Value) -> None:
        if self._ref is None:
            self._value = select(self._translator.lanes, x, self._value)
        else:
            self._ref[...] = x


def _dominators(body: Region) -> dict[Block, Block]:
    """Each block's immediate dominator, in an order that has a block after its predecessors. Triton makes no cycle."""
    order: list[Block] = []

    def visit(block: Block) -> None:
        for successor in block.ops[-1].successors:
            if successor not in order:
                visit(successor)
        order.append(block)

    visit(body[0])
    chains = {body[0]: [body[0]]}
    for block in reversed(order):
        for successor in block.ops[-1].successors:
            known = chains.get(successor, chains[block])
            chains[successor] = [*(each for each in chains[block] if each in known), successor]
    return {block: chains[block][-2] for block in reversed(order[:-1])}


class Translator:
    def __init__(self, function: Function, layout: Layout) -> None:
        self._function, self._layout = function, layout
        self._extents = [td.size(name) for name in layout.grid_names]
        self._ids = [Value(_native.axis(0, handle(extent))) for extent in reversed(self._extents)][::-1]
        self._memory = Memory(function, layout, self._program_number)
        self._values: dict[Var, Value] = {}
        # The function of a reduction is traced on whole tiles, so both sides of its branches run, each for some lanes.
        self.lanes: Value | None = None

    def trace(self) -> None:
        parameters = self._function.parameters
        self._values |= {parameters[n].var: self._memory.argument(n) for n in self._function.pointers}
        for n in self._function.numbers:
            self._values[parameters[n].var] = self._number(n)
        self._run_region(self._function.body, [])

    def _number(self, n: int) -> Value:
        parameter = self._function.parameters[n]
        dtype = parameter.var.dtype
        is_unsigned = parameter.triton_type.startswith("u") and dtype is not td.bool_
        given = td.float64 if dtype.kind == "f" else _arithmetic.UNSIGNED[dtype.itemsize] if is_unsigned else dtype
        return td.scalar(self._layout.name_of(n), given).astype(dtype)

    def _program_number(self) -> Value:
        number = td.zeros((), td.int64)
        for index, extent in zip(reversed(self._ids), reversed(self._extents), strict=True):
            number = number * extent + index
        return number

    def _passed(self, var: Var, to: Var) -> Value:
        return self._memory.moved(self._values[var], var, to) if var.is_pointer else self._values[var]

    def _operand(self, var: Var) -> Value:
        """A tile whose elements are all the same comes as a scalar."""
        op = var.producer
        if op and op.name == "arith.constant":
            return _arithmetic.constant(op)
        return self._values[op.args[0] if op and op.name == "tt.splat" else var]

    def _run_ops(self, block: Block) -> Op:
        """Traces all but the last op, and returns that."""
        for op in block.ops[:-1]:
            with td.source_line(*op.line) if op.line else contextlib.nullcontext():
                try:
                    results = self._run_op(op)
                except NotImplementedError as lack:
                    op.refuse(lack)
            self._values.update(zip(op.results, results if isinstance(results, list) else [results], strict=False))
        return block.ops[-1]

    def _run_op(self, op: Op) -> Any:
        if op.name in self._OWN_RULES:
            return self._OWN_RULES[op.name](self, op)
        if op.name in Memory.RULES and (op.name != "tt.bitcast" or op.result.is_pointer):
            if self.lanes is not None:
                raise NotImplementedError("a pointer in the function of a reduction, a scan or a map")
            return Memory.RULES[op.name](self._memory, op, self._values[op.args[0]], *map(self._operand, op.args[1:]))
        if op.name not in _RULES:
            raise NotImplementedError(f"the op {op.name}")
        to = op.result if op.results and op.result.is_pointer else None
        return _RULES[op.name](op, *(self._passed(var, to or var) for var in op.args))

    # Values

    def _constant(self, op: Op) -> Value:
        return _tiles.spread(_arithmetic.constant(op), op.result.shape)

    def _poison(self, op: Op) -> Value:
        return td.zeros(_tiles.held(op.result.shape), op.result.dtype)

    def _grid(self, op: Op) -> Value:
        values, default = (self._ids, 0) if op.name == "tt.get_program_id" else (self._extents, 1)
        axis = op.integer("axis")
        return td.asarray(values[axis] if axis < len(values) else default, td.int32)

    def _sum(self, op: Op) -> Value:
        """Contracts a product that has no other use into an fma, as Triton's compiler does."""
        terms = [self._values[var] for var in op.args]
        for n, var in enumerate(op.args if self._function.fuses and op.result.dtype.itemsize >= 4 else ()):
            if var.producer and var.producer.name == "arith.mulf" and var.uses == 1:
                (a, b), c = (self._values[factor] for factor in var.producer.args), terms[1 - n]
                return td.fma(a, b, c) if op.name == "arith.addf" else td.fma(-a, b, c) if n else td.fma(a, b, -c)
        return _arithmetic.RULES[op.name](op, *terms)

    def _print(self, op: Op) -> None:
        ids = [*self._ids, *[td.asarray(0)] * (3 - len(self._ids))]
        prefix = op.text("prefix").replace("{}", "{ }").strip()
        if not op.args:
            td.debug_print(f"pid ({{}}, {{}}, {{}}) {prefix}", *ids)
        for var, is_signed in zip(op.args, op.integers("isSigned"), strict=True):
            x = self._values[var]
            x = x if is_signed or x.dtype.kind != "i" else _arithmetic.unsigned(x)
            td.debug_print(f"pid ({{}}, {{}}, {{}}) {prefix} {{}}", *ids, x)

    def _check(self, condition: Value, message: str) -> None:
        td.debug_check(condition if self.lanes is None else condition | ~self.lanes, message[:400])

    def _assert(self, op: Op) -> None:
        self._check(self._values[op.args[0]], op.text("message") or "tl.device_assert fails")

    def _assume(self, op: Op) -> None:
        if self._layout.is_checked:
            self._check(self._values[op.args[0]], "the condition of tl.assume is false")

    # Control

    def _cells(self, variables: Sequence[Var]) -> list[_Cell]:
        return [_Cell(self, var) for var in variables]

    def _put(self, cells: Sequence[_Cell], variables: Sequence[Var]) -> None:
        for cell, var in zip(cells, variables, strict=True):
            cell.set(self._passed(var, cell.var))

    def _bind(self, variables: Sequence[Var], cells: Sequence[_Cell]) -> None:
        self._values.update((var, cell.get()) for var, cell in zip(variables, cells, strict=True))

    @contextlib.contextmanager
    def _on_lanes(self, lanes: Value) -> Iterator[None]:
        outer, self.lanes = self.lanes, lanes
        yield
        self.lanes = outer

    def _branch(self, condition: Value, *sides: Callable[[], None]) -> None:
        if self.lanes is not None:
            for side, holds in zip(sides, (condition, ~condition), strict=False):
                with self._on_lanes(self.lanes & holds):
                    side()
            return
        region = _native.when(handle(condition))
        sides[0]()
        for side in sides[1:]:
            _native.otherwise(region)
            side()
        _native.end(region)

    def _run_region(self, body: Region, results: Sequence[_Cell]) -> None:
        """An early return leaves branches between blocks. A block runs inside its dominator, and where paths join it
        waits for a flag that each of them sets."""
        dominators = _dominators(body)
        edges = [successor for block in body for successor in block.ops[-1].successors]
        joins: dict[Block, list[_Cell]] = {}

        def jump(block: Block, passed: Sequence[Var]) -> None:
            if block in joins:
                joins[block][0].set(td.asarray(True))
                self._put(joins[block][1:], passed)
            else:
                self._values.update({arg: self._passed(var, arg) for var, arg in zip(passed, block.args, strict=True)})
                run(block)

        def resume(block: Block) -> None:
            self._bind(block.args, joins[block][1:])
            run(block)

        def run(block: Block) -> None:
            last = self._run_ops(block)
            waiting = [each for each, above in dominators.items() if above is block and edges.count(each) > 1]
            for each in waiting:
                joins[each] = self._cells([Var((), "i1"), *each.args])
                joins[each][0].set(td.asarray(False))
            sides = [functools.partial(jump, *edge) for edge in branches(last)]
            if len(sides) == 2:
                self._branch(self._values[last.args[0]], *sides)
            elif sides:
                sides[0]()
            else:
                self._put(results, last.args)
            for each in waiting:
                self._branch(joins[each][0].get(), functools.partial(resume, each))

        run(body[0])

    def _results_of(self, body: Region, args: Sequence[Value], results: Sequence[Var]) -> list[Value]:
        self._values.update(zip(body[0].args, args, strict=True))
        if len(body) == 1:
            return list(map(self._passed, self._run_ops(body[0]).args, results))
        cells = self._cells(results)
        self._run_region(body, cells)
        return [cell.get() for cell in cells]

    def _call(self, op: Op) -> list[Value]:
        callee = self._function.callees[op.text("callee")]
        return self._results_of(callee, list(map(self._passed, op.args, callee[0].args)), op.results)

    def _if(self, op: Op) -> list[Value]:
        cells = self._cells(op.results)
        sides = [functools.partial(self._run_region, region, cells) for region in op.regions if region]
        self._branch(self._values[op.args[0]], *sides)
        return [cell.get() for cell in cells]

    def _loop_state(self, variables: Sequence[Var]) -> list[_Cell]:
        if self.lanes is not None:
            raise NotImplementedError("a loop in the function of a reduction, a scan or a map")
        return self._cells(variables)

    def _for(self, op: Op) -> list[Value]:
        (body,) = op.regions[0]
        index, *state = body.args
        cells = self._loop_state(state)
        self._put(cells, op.args[3:])
        sign = _arithmetic.unsigned if op.flag("unsignedCmp") else _arithmetic.signed
        start, stop, step = (sign(self._values[var]).astype(td.int64) for var in op.args[:3])
        stepper = op.args[2].producer
        if not stepper or stepper.name != "arith.constant":  # where it would count down, Triton takes no step
            stop = td.maximum(start, stop)
        loop = _native.loop(handle(start), handle(stop), handle(step))
        self._values[index] = Value(loop).astype(index.dtype)
        self._bind(state, cells)
        self._put(cells, self._run_ops(body).args)
        _native.end(loop)
        return [cell.get() for cell in cells]

    def _while(self, op: Op) -> list[Value]:
        (test,), (body,) = op.regions
        before, after = self._loop_state(test.args), self._loop_state(body.args)
        self._put(before, op.args)
        loop = _native.begin_while()
        self._bind(test.args, before)
        condition, *passed = self._run_ops(test).args
        self._put(after, passed)
        _native.do(loop, handle(self._values[condition]))
        self._bind(body.args, after)
        self._put(before, self._run_ops(body).args)
        _native.end(loop)
        return [cell.get() for cell in after]

    # Functions of lanes

    def _by_lanes(self, op: Op, args: Sequence[Value]) -> list[Value]:
        with self._on_lanes(td.asarray(True)):
            return self._results_of(op.regions[0], args, next(returned(op.regions[0])))

    def _fold(self, op: Op) -> list[Value]:
        return _tiles.fold(op, [self._values[var] for var in op.args], functools.partial(self._by_lanes, op))

    def _map(self, op: Op) -> list[Value]:
        pack = op.integer("pack")
        groups = [self._values[var].reshape(-1, pack) for var in op.args]
        lanes = self._by_lanes(op, [x[:, n] for x in groups for n in range(pack)])
        lanes = [_tiles.spread(x, groups[0].shape[:1]) for x in lanes]
        return [_tiles.shaped(td.stack(lanes[n : n + pack], 1), op.result.shape) for n in range(0, len(lanes), pack)]

    _OWN_RULES: ClassVar[dict[str, Callable[[Translator, Op], Any]]] = {
        "arith.constant": _constant, "ub.poison": _poison, "tt.get_program_id": _grid, "tt.get_num_programs": _grid,
        "arith.addf": _sum, "arith.subf": _sum, "tt.print": _print, "tt.assert": _assert, "llvm.intr.assume": _assume,
        "tt.call": _call, "scf.if": _if, "scf.for": _for, "scf.while": _while,
        "tt.reduce": _fold, "tt.scan": _fold, "tt.map_elementwise": _map,
    }  # fmt: skip
