"""Inline PTX with no branch and no access to memory. Each register is a tile of bits, which an instruction reads as its
own type."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence

import tandem as td
from tandem import Value

from ._arithmetic import SIGNED, UNSIGNED, Rule, fmax, fmin, named, saturated, select, toward_zero, unsigned, viewed
from ._libdevice import ROUNDINGS, permute_bytes, reverse_bits
from ._tiles import shaped, spread
from ._ttir import Op

_TYPES = {
    **{f"{kind}{8 * size}": dtype for size, dtype in UNSIGNED.items() for kind in "bu"},
    **{f"s{8 * size}": dtype for size, dtype in SIGNED.items()},
    "e4m3": td.float8_e4m3fn, "e5m2": td.float8_e5m2, "f16": td.float16, "bf16": td.bfloat16,
    "f32": td.float32, "tf32": td.float32, "f64": td.float64, "pred": td.bool_,
}  # fmt: skip
_NO_EFFECT = ("griddepcontrol", "bar", "barrier", "fence", "membar", "nanosleep", "prefetch", "")
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_DECLARATION = re.compile(r"[{}\s]*(\.reg\b.*)?", re.DOTALL)
_INSTRUCTION = re.compile(r"[{}\s]*(?:@(!?)(\S+)\s+)?([\w.:]*)\s*(.*)", re.DOTALL)


def _bits(x: Value) -> Value:
    return x if x.dtype is td.bool_ else viewed(x, UNSIGNED[x.dtype.itemsize])


def _packed(parts: Sequence[Value]) -> Value:
    """The first part is lowest."""
    size = parts[0].dtype.itemsize
    shifted = (_bits(x).astype(UNSIGNED[size * len(parts)]) << 8 * size * n for n, x in enumerate(parts))
    return functools.reduce(named("or"), shifted) if len(parts) > 1 else parts[0]


def _part(register: Value, dtype: td.DType, n: int = 0) -> Value:
    if dtype is td.bool_:
        return register.astype(dtype)
    bits = _bits(register) >> 8 * dtype.itemsize * n if n else _bits(register)
    return viewed(bits.astype(UNSIGNED[dtype.itemsize]), dtype)


def _lookup(a: Value, b: Value, c: Value, table: Value) -> Value:
    rows = (
        (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c) & -(table >> row & 1)
        for row in range(8)
    )
    return functools.reduce(named("or"), rows)


def _field(x: Value, start: Value, length: Value) -> Value:
    width = 8 * x.dtype.itemsize
    end = td.minimum((start & 255) + (length & 255), width)
    return select((length & 255) == 0, 0, x << width - end >> width - end + td.minimum(start & 255, end - 1))


def _to_tf32(x: Value) -> Value:
    """To nearest, with ties away from zero."""
    return select(td.isfinite(x), ((_bits(x) + 0x1000) & 0xFFFFE000).view(td.float32), x)


def _approximate(op: str) -> Rule:
    return lambda x: td.apply(f"{op}_approx", x.astype(td.float32)).astype(x.dtype)


def _shift(op: str) -> Rule:
    return lambda x, count: td.apply(op, x, td.minimum(unsigned(count), 64).astype(x.dtype))


def _widened(x: Value) -> Value:
    return x.astype((SIGNED if x.dtype.kind == "i" else UNSIGNED)[2 * x.dtype.itemsize])


# By opcode, with the modifiers that change the result. Ties to even is the only rounding.
_INSTRUCTIONS: dict[str, Rule] = {
    **{op: named(op) for op in ("add", "sub", "mul", "fma", "neg", "abs", "and", "or", "xor", "not", "rem", "sqrt")},
    "mov": lambda x: x, "mul.lo": named("mul"), "mul.hi": named("mul_high"),
    "mul.wide": lambda a, b: _widened(a) * _widened(b), "mad.lo": lambda a, b, c: a * b + c, "mad": named("fma"),
    "div": td.div, "div.approx": td.div_approx, "div.full": td.div_approx,
    "rcp": td.reciprocal, "rcp.approx": td.reciprocal, "sqrt.approx": td.sqrt, "rsqrt.approx": td.rsqrt,
    "sin.approx": td.sin, "cos.approx": td.cos,
    "ex2.approx": _approximate("exp2"), "lg2.approx": _approximate("log2"), "tanh.approx": _approximate("tanh"),
    "min": lambda a, b: (fmin if a.dtype.kind == "f" else td.minimum)(a, b), "min.NaN": td.minimum,
    "max": lambda a, b: (fmax if a.dtype.kind == "f" else td.maximum)(a, b), "max.NaN": td.maximum,
    "copysign": lambda a, b: td.copysign(b, a), "shl": _shift("shl"), "shr": _shift("shr"),
    "shf.l.wrap": lambda a, b, n: (_packed([a, b]) << (n & 31) >> 32).astype(td.uint32),
    "shf.r.wrap": lambda a, b, n: (_packed([a, b]) >> (n & 31)).astype(td.uint32),
    "popc": td.population_count, "clz": td.clz, "brev": reverse_bits, "bfe": _field,
    "prmt": permute_bytes, "lop3": _lookup, "selp": lambda a, b, holds: select(holds, a, b),
    **{f"setp.{op}": named(op) for op in _COMPARISONS},
    "setp.ne": lambda a, b: (a < b) | (a > b), "setp.neu": named("ne"),
}  # fmt: skip


def _conversion(modifiers: str, types: Sequence[str]) -> Rule | None:
    to, source = (_TYPES[name] for name in types)
    if types[0] == "tf32":
        return _to_tf32 if modifiers == "rna" else None
    if whole := re.fullmatch(r"r([nzmp])i(\.sat)?", modifiers):
        return lambda x: ROUNDINGS[{"m": "d", "p": "u"}.get(whole[1], whole[1])](x).astype(to)
    if modifiers == "satfinite" and to.itemsize == 1:
        return lambda x: saturated(x, to)
    if modifiers == "rz" and source.kind == "f":
        return lambda x: toward_zero(x, to)
    return None if modifiers else lambda x: x.astype(to)


def _flushed(x: Value) -> Value:
    return select(abs(x) < 2.0**-126, x * 0, x) if x.dtype is td.float32 else x


class _Machine:
    def __init__(self, registers: dict[str, Value]) -> None:
        self.registers = registers

    def _read(self, operand: str, dtype: td.DType, lane: int) -> Value:
        if operand.startswith("{"):
            names = operand[1:-1].split(",")
            piece = UNSIGNED[dtype.itemsize // len(names)]
            return viewed(_packed([self._read(name.strip(), piece, 0) for name in names]), dtype)
        if operand in self.registers:
            return _part(self.registers[operand], dtype, lane)
        if re.fullmatch(r"0[fFdD][0-9a-fA-F]+", operand):
            return _part(td.full((), int(operand[2:], 16), td.uint64), dtype)
        if re.fullmatch(r"-?(0[xX][0-9a-fA-F]+|0|[1-9]\d*)U?", operand) and dtype.kind != "f":
            return _part(td.full((), int(operand.rstrip("U"), 0) % 2**64, td.uint64), dtype, lane)
        if re.fullmatch(r"-?[\d.]+([eE][-+]?\d+)?", operand) and dtype.kind == "f":
            return td.full((), float(operand), dtype)
        raise NotImplementedError(f"the operand {operand} in inline PTX")

    def _write(self, operand: str, x: Value, guard: Value | None) -> None:
        if operand.startswith("{"):
            names = operand[1:-1].split(",")
            for n, name in enumerate(names):
                self._write(name.strip(), _part(x, UNSIGNED[x.dtype.itemsize // len(names)], n), guard)
            return
        if guard is not None and operand in self.registers:
            x = select(guard, x, _part(self.registers[operand], x.dtype))
        self.registers[operand] = x

    def run(self, statement: str) -> None:
        parts = _INSTRUCTION.fullmatch(statement)
        assert parts
        negated, predicate, mnemonic, rest = parts.groups()
        opcode, *suffixes = mnemonic.split(".")
        if opcode in _NO_EFFECT:
            return
        typed = [suffix for suffix in suffixes if suffix.removesuffix("x2") in _TYPES]
        types = [suffix.removesuffix("x2") for suffix in typed]
        modifiers = [suffix for suffix in suffixes if suffix not in (*typed, "rn", "ftz")]
        rule: Callable[..., Value] | None
        if opcode == "cvt" and len(types) == 2:
            rule = _conversion(".".join(modifiers), types)
        else:
            rule = _INSTRUCTIONS.get(".".join([opcode, *modifiers])) if len(types) == 1 else None
        if not rule:
            raise NotImplementedError(f"the instruction {mnemonic} in inline PTX")
        to, *sources = re.findall(r"\{[^}]*\}|[^,\s]+", rest)
        dtypes = [td.bool_ if opcode == "selp" and n == 2 else _TYPES[types[-1]] for n in range(len(sources))]
        flush = _flushed if "ftz" in suffixes and "approx" not in suffixes else lambda x: x
        if typed[0].endswith("x2") and not typed[-1].endswith("x2"):  # the first of two sources goes to the top half
            lanes = [[self._read(source, dtypes[0], 0)] for source in reversed(sources)]
        else:
            count = 2 if typed[-1].endswith("x2") else 1
            lanes = [[self._read(*each, lane) for each in zip(sources, dtypes, strict=True)] for lane in range(count)]
        guard = None if predicate is None else self._read(predicate, td.bool_, 0)
        result = _packed([flush(rule(*map(flush, args))) for args in lanes])
        self._write(to, result, ~guard if guard is not None and negated else guard)


def _per_register(dtype: td.DType, pack: int) -> int:
    """Elements narrower than 32 bits share registers."""
    return min(pack, max(1, 4 // dtype.itemsize))


def run(op: Op, *args: Value) -> list[Value]:
    """tt.elementwise_inline_asm, which takes `pack` neighbouring elements of each operand at a time."""
    if any(var.is_pointer for var in (*op.args, *op.results)):
        raise NotImplementedError("inline PTX that takes a pointer")
    shape, pack = op.result.shape, op.integer("packed_element")
    constraints = op.text("constraints").split(",")
    inputs = []
    for x in args:
        lanes = [x] if pack == 1 else [x.reshape(-1, pack)[:, n] for n in range(pack)]
        step = _per_register(x.dtype, pack)
        inputs += [_packed(lanes[n : n + step]) for n in range(0, pack, step)]
    # A constraint that is a number ties an input to that output.
    first = sum(each.startswith("=") for each in constraints)
    machine = _Machine({f"${n}": x for n, x in enumerate(inputs, first)})
    machine.registers |= {f"${tie}": x for tie, x in zip(constraints[first:], inputs, strict=False) if tie.isdigit()}
    for statement in re.sub(r"//[^\n]*", "", op.text("asm_string")).split(";"):
        if not _DECLARATION.fullmatch(statement):
            machine.run(statement.strip())
    results, outputs = [], (machine.registers.get(f"${n}", td.zeros((), td.uint32)) for n in range(first))
    for var in op.results:
        step = _per_register(var.dtype, pack)
        registers = [next(outputs) for _ in range(pack // step)]
        lanes = [_part(register, var.dtype, n) for register in registers for n in range(step)]
        if pack == 1:
            results.append(spread(lanes[0], shape))
        else:
            results.append(shaped(td.stack([spread(x, (var.size // pack,)) for x in lanes], 1), shape))
    return results
