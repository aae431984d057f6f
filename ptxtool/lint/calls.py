"""Which functions a routine may come to run."""

from collections import defaultdict
from collections.abc import Callable

from ptxtool.ir.model import Op, Routine, Vector
from ptxtool.lint.subject import Subject


def callee(op: Op) -> Routine | None:
    """None for any other instruction, and for a call through a pointer."""
    operands = op.operands if op.opcode == "call" else ()
    return next((operand for operand in operands if isinstance(operand, Routine)), None)


def is_missing_parentheses(call: Op) -> bool:
    target = callee(call)
    return target is not None and not all(x is target or isinstance(x, Vector) for x in call.operands)


def functions_that_run(subject: Subject, wanted: Callable[[Op], bool]) -> set[Routine]:
    """The `.func`s with such an instruction, in their own body or in one that they call."""
    functions = [routine for routine in subject.routines if not routine.is_entry]
    callers: dict[Routine | None, list[Routine]] = defaultdict(list)
    for function in functions:
        for call in (op for op in function.ops if op.opcode == "call"):
            callers[callee(call)].append(function)
    pending = [function for function in functions if any(map(wanted, function.ops))]
    found = set(pending)
    while pending:
        fresh = {caller for caller in callers[pending.pop()] if caller not in found}
        found |= fresh
        pending += fresh
    return found
