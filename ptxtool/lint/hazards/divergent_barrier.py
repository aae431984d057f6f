from collections.abc import Iterator

from ptxtool.core.diagnostics import Note, Severity
from ptxtool.ir.flow.blocks import Edge, Graph
from ptxtool.ir.flow.divergence import Spread
from ptxtool.ir.model import Op
from ptxtool.lint.analyses import Analysis, analyses
from ptxtool.lint.rule import Finding, Rule, example
from ptxtool.lint.subject import Subject

_CURE = "Move the barrier out of the branch, and guard only the work; or give it a thread count."
_EXIT_CURE = (
    "The rest go on without them, and without their stores. Keep them to the barrier, or guard the work."
)


def check(subject: Subject) -> Iterator[Finding]:
    for analysis in analyses(subject):
        barriers = [op for op in analysis.ops("bar", "barrier") if _is_block_wide(op)]
        guards = {(op.guard, op.guard_negated) for op in barriers}
        for op in barriers:
            if _varies(analysis, op) and (op.guard, not op.guard_negated) not in guards:
                yield Finding("this barrier's guard differs between threads", op.span, _CURE)
        yield from _under_branches(analysis, barriers)


def _is_block_wide(op: Op) -> bool:
    if "warp" in op.modifiers or "cluster" in op.modifiers:
        return False
    return len(op.operands) == (3 if "red" in op.modifiers else 1)


def _varies(analysis: Analysis, op: Op) -> bool:
    return op.guard is not None and analysis.divergence.operand(op, op.guard) is Spread.VARYING


def _under_branches(analysis: Analysis, barriers: list[Op]) -> Iterator[Finding]:
    graph, leads = analysis.graph, _edges_to_barriers(analysis.graph, barriers)
    reported = set()
    for edge, barrier in sorted(leads.items()):
        branch = graph.branch(edge.source)
        others = [
            Edge(edge.source, target) for target in graph.successors[edge.source] if target != edge.target
        ]
        # With a barrier on both sides, warps take roles and still meet.
        if branch and others[0] not in leads and barrier not in reported and _varies(analysis, branch):
            reported.add(barrier)
            only_exits = all(op.opcode in ("ret", "exit") for op in graph.blocks[others[0].target])
            fate = "exit" if only_exits else "branch past it"
            yield Finding(
                f"only some threads get to this barrier: the others {fate}",
                barrier.span,
                _EXIT_CURE if only_exits else _CURE,
                (Note("this condition depends on the thread", branch.span),),
            )


def _edges_to_barriers(graph: Graph, barriers: list[Op]) -> dict[Edge, Op]:
    """Each branch edge that decides, directly or through other branches, whether a barrier runs."""
    leads: dict[Edge, Op] = {}
    seen = set()
    for barrier in barriers:
        pending = [graph.block_of[barrier.index]]
        while pending:
            block = pending.pop()
            if block not in seen:
                seen.add(block)
                for edge in graph.deciders[block]:
                    leads.setdefault(edge, barrier)
                    pending.append(edge.source)
    return leads


_BODY = """\
mov.u32 %r0, %tid.x;
setp.ne.u32 %p0, %r0, 0;
@%p0 bra stored;
st.shared.u32 [flag], 1;
{}
ld.shared.u32 %r1, [flag];"""

RULE = Rule(
    code="divergent-barrier",
    title="A barrier lies under a branch that depends on the thread",
    explanation="""
        `bar.sync` without a thread count waits for the whole block. Threads that branch past it leave the
        others waiting, or let them through at some later barrier. Threads that have exited are not waited
        for, but whatever they should have stored is missing. A barrier with a thread count is not reported,
        nor is a branch with a barrier on each side.
    """,
    bad=example(_BODY.format("bar.sync 0;\nstored:"), module=".shared .u32 flag;"),
    good=example(_BODY.format("stored:\nbar.sync 0;"), module=".shared .u32 flag;"),
    check=check,
    severity=Severity.WARNING,
)
