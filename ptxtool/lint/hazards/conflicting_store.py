from collections.abc import Iterator

from ptxtool.core.diagnostics import Severity
from ptxtool.ir.flow.conditions import Comparison, Condition, of_edge, of_guard
from ptxtool.ir.flow.divergence import Spread
from ptxtool.ir.flow.values import Value
from ptxtool.ir.model import Immediate
from ptxtool.lint.analyses import Analysis, analyses
from ptxtool.lint.rule import Finding, Rule, example
from ptxtool.lint.subject import Subject


def check(subject: Subject) -> Iterator[Finding]:
    for analysis in analyses(subject):
        if not analysis.routine.is_entry:  # a function's caller may have picked one thread
            continue
        spread, picked = analysis.divergence.operand, None
        for touch in analysis.touches:
            op = touch.op
            if op.opcode != "st" or touch.access.space != "shared" or len(op.operands) != 2:
                continue
            if spread(op, op.operands[0]) is Spread.UNIFORM and spread(op, op.operands[1]) is Spread.VARYING:
                picked = _blocks_for_picked_threads(analysis) if picked is None else picked
                guard = of_guard(analysis.flow, op, runs=True)
                if analysis.graph.block_of[op.index] not in picked and not _may_pick(analysis, guard):
                    yield Finding(
                        "every thread stores its own value to this one shared address",
                        op.span,
                        "Only one value survives. Index the address by the thread, or let one thread store.",
                    )


def _blocks_for_picked_threads(analysis: Analysis) -> set[int]:
    """Those behind a branch that may let just one thread by."""
    graph = analysis.graph
    decided: dict[int, list[int]] = {}
    pending = []
    for block, edges in enumerate(analysis.deciders):
        for edge in edges:
            decided.setdefault(edge.source, []).append(block)
            if not graph.branch(edge.source) or _may_pick(analysis, of_edge(analysis.flow, edge)):
                pending.append(block)
    picked = set(pending)
    while pending:
        fresh = [block for block in decided.get(pending.pop(), ()) if block not in picked]
        picked.update(fresh)
        pending += fresh
    return picked


def _may_pick(analysis: Analysis, conditions: list[Condition]) -> bool:
    return not all(_is_uniform(analysis, each) or _is_range_check(analysis, each) for each in conditions)


def _is_uniform(analysis: Analysis, condition: Condition) -> bool:
    return all(analysis.divergence.of(value) is Spread.UNIFORM for value in condition.values)


def _is_range_check(analysis: Analysis, condition: Condition) -> bool:
    """`index < bound`, which many threads pass."""
    match condition:
        case Condition(test=Comparison(relation="lt", right=Immediate(value=bound)), holds=True):
            return bound > 1
        case Condition(test=Comparison(relation="lt", right=limit), holds=True) if isinstance(limit, Value):
            constant = analysis.addresses.of(limit).constant
            return analysis.divergence.of(limit) is Spread.UNIFORM and (constant is None or constant > 1)
    return False


_BODY = "mov.u32 %r0, %tid.x;\nmov.u32 %r1, slots;\n{}st.shared.u32 [%r1], %r0;"

RULE = Rule(
    code="conflicting-store",
    title="Every thread stores a different value to one shared address",
    explanation="""
        Shared memory belongs to the whole block. When the address is the same in every thread and the value
        is not, the threads overwrite each other. It is the usual slip when a loop over an array is moved from
        one thread to many. Use `red` or `atom` to combine the values.
    """,
    bad=example(_BODY.format(""), module=".shared .u32 slots[1024];"),
    good=example(_BODY.format("mad.lo.u32 %r1, %r0, 4, %r1;\n"), module=".shared .u32 slots[1024];"),
    check=check,
    severity=Severity.WARNING,
)
