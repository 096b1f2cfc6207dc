"""How the statements and arguments of a plan look in C."""

from collections.abc import Iterable, Iterator, Sequence

from nnetgen.emit.literals import float_literal, integer_literal
from nnetgen.plan.kernels import Symbol
from nnetgen.plan.program import (
    Argument,
    Buffer,
    Count,
    Data,
    Element,
    IfNonZero,
    KernelCall,
    Loop,
    Pointer,
    Statement,
    Struct,
    Variable,
)

LINE_LENGTH = 100
INDENT = "  "


def wrapped(
    pieces: Sequence[str], indent: str = "", hanging: str = 2 * INDENT, continuation: str = ""
) -> str:
    """The pieces, with spaces between them, in as few lines as fit."""
    lines = [indent + pieces[0]]
    for piece in pieces[1:]:
        if len(lines[-1]) + 1 + len(piece) + len(continuation) <= LINE_LENGTH:
            lines[-1] += " " + piece
        else:
            lines[-1] += continuation
            lines.append(indent + hanging + piece)
    return "\n".join(lines)


def listed(
    head: str, items: Iterable[str], tail: str, indent: str = "", hanging: str = 2 * INDENT
) -> str:
    """Items with commas between them, in lines that break only there."""
    return wrapped((head + ",\n".join(items) + tail).split("\n"), indent, hanging)


def array_name(base: Buffer | Data | Variable) -> str:
    if isinstance(base, Buffer) and base.region in ("memory", "held"):
        return f"state->{base.region}.{base.name}"
    return base.name


def expression(value: Argument) -> str:
    match value:
        case Pointer(base, offset, terms):
            shifts = [str(offset)] * bool(offset) + [expression(term) for term in terms]
            return " + ".join([array_name(base), *shifts])
        case Count(factor, Variable(name)) if factor:
            return name if factor == 1 else f"{name} * {factor}"
        case Count(factor):
            return str(factor)
        case int():
            return integer_literal(value)
        case float():
            return float_literal(value)
        case Symbol(name):
            return name
        case Struct():
            return f"&{value.name}"
        case Element(array, index):
            return f"(int){expression(array)}[{expression(index)}]"
    return "NULL"


def definition(struct: Struct, storage: str, indent: str = "") -> str:
    """A constant struct, with its fields named."""
    head = f"NNET_DESCRIPTOR {storage}const {struct.ctype} {struct.name} = {{"
    fields = listed("", _fields(struct), "};", indent + 2 * INDENT, hanging="")
    return f"{indent}{head}\n{fields}"


def _fields(struct: Struct) -> Iterator[str]:
    for name, value in struct.fields.items():
        if isinstance(value, Struct):
            yield f".{name} = {{" + ",\n".join(_fields(value)) + "}"
        else:
            yield f".{name} = {expression(value)}"


def statements(body: Iterable[Statement], indent: str = INDENT) -> Iterator[str]:
    for statement in body:
        match statement:
            case KernelCall(kernel, arguments, result):
                head = f"const {result.declaration}{result.name} = " if result else ""
                yield listed(f"{head}{kernel.name}(", map(expression, arguments), ");", indent)
                continue
            case Loop(Variable(i), count, chunk, rows):
                end, advance = expression(count), f" += {chunk}" if rows else "++"
                yield f"{indent}for (int {i} = 0; {i} < {end}; {i}{advance}) {{"
                if rows:
                    yield f"{indent}{INDENT}const int {rows.name} = nnet_min({end} - {i}, {chunk});"
            case IfNonZero(Pointer() as condition):
                yield f"{indent}if (*({expression(condition)}) != 0) {{"
            case IfNonZero(condition):
                yield f"{indent}if ({expression(condition)}) {{"
        yield from statements(statement.body, indent + INDENT)
        yield f"{indent}}}"
