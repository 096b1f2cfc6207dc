"""Table lookups. Those that add to one another become one pass."""

from nnetgen.ir import DType, Node, ops
from nnetgen.plan import kernels
from nnetgen.plan.lowering import Lowering
from nnetgen.plan.memory.views import View
from nnetgen.plan.program import Argument, Count, Pointer, Variable
from nnetgen.targets import has_many_registers

_MOST_TABLES = 3  # that nnet_lookup_sum takes


def summed_lookups(lowering: Lowering) -> set[Node]:
    """The lookups that are left to the lookup whose addend they are."""
    options, found, lengths = lowering.options, set[Node](), dict[Node, int]()
    # A weights file has its arrays in the order of their first use.
    if options.weights_file or not has_many_registers(options):
        return found
    for node in lowering.graph.nodes:
        if not (isinstance(node.op, ops.Lookup) and node.dtype.is_float and node.timed):
            continue
        inner = node.operands[-1]
        joins = (
            len(node.operands) == 2
            and lengths.get(inner, _MOST_TABLES) < _MOST_TABLES
            and lowering.graph.uses[inner] == 1
            and _kind(lowering, inner) == _kind(lowering, node)
        )
        found |= {inner} if joins else set()
        clocks = {lowering.schedule.of.get(x) for x in node.operands} - {None}
        if len(clocks) == 1:  # or else an operand waits for the other
            lengths[node] = lengths[inner] + 1 if joins else 1
    return found


def _kind(lowering: Lowering, node: Node) -> object:
    assert isinstance(node.op, ops.Lookup)
    when = lowering.phases[node], lowering.schedule.of[node]
    return when, node.shape, node.op.stored["table"].precision


def lookup(lowering: Lowering, node: Node, op: ops.Lookup, views: list[View]) -> None:
    terms, indices, addends = [node], views[:1], views[1:]
    while addends and (inner := terms[0].operands[1]) in lowering.fused:
        terms, indices = [inner, *terms], [*addends, *indices]
        addends = [lowering.views[x] for x in inner.operands[1:]]
    operands = [*indices, *map(lowering.with_rows, addends)]
    with lowering.over([lowering.result(node), *operands], range(node.rank - 1)) as (
        out,
        *pointers,
    ):
        addend, width = pointers.pop() if addends else None, op.table.shape[1]
        if not node.dtype.is_float:
            row = _row(lowering, pointers[0], len(op.table))
            start = lowering.weights.array(node.layer, "table", op.table) + row * width
            lowering.call(kernels.CONVERT, out, out.type, 1, start, start.type, 1, width)
            return
        rows = list[Argument]()
        for term, index in zip(terms, pointers, strict=True):
            assert isinstance(term.op, ops.Lookup)
            storage, *table = lowering.weights.table(term.layer, term.op.stored["table"])
            rows += _row(lowering, index, len(term.op.table)), *table
        if len(terms) == 1:
            lowering.call(kernels.LOOKUP, out, rows[0], addend, storage, *rows[1:], width)
        else:
            absent = [0, None, None] * (_MOST_TABLES - len(terms))
            lowering.call(kernels.LOOKUP_SUM, out, addend, storage, width, *rows, *absent)


def _row(lowering: Lowering, index: Pointer, rows: int) -> Count:
    row = Variable(lowering.names.claim("row"))
    if index.dtype.is_float:
        lowering.call(kernels.ROW_OF_FLOAT, index, rows, result=row)
    elif index.dtype is DType.I32:
        lowering.call(kernels.ROW_OF_INT32, index, rows, result=row)
    else:
        lowering.call(kernels.ROW_OF_INTEGER, index, index.type, rows, result=row)
    return Count(1, row)
