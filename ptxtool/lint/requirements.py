"""What a module's instructions ask of its `.version` and `.target`."""

from typing import NamedTuple

from ptxtool.core.diagnostics import Edit
from ptxtool.core.source import Span
from ptxtool.core.targets import Arch
from ptxtool.ir.instructions.needs import LEAST_VERSION, Need, Version, version_text
from ptxtool.ir.model import Op, Special
from ptxtool.ir.spaces import access_size
from ptxtool.ir.specials import special_register
from ptxtool.lint.subject import Subject
from ptxtool.lint.wording import mnemonic
from ptxtool.syntax import nodes

_WIDE_ACCESS = Need((8, 8), (Arch(100),))
_WIDEST_PLAIN_ACCESS = 16


class Requirement(NamedTuple):
    feature: str  # as a message names it
    span: Span
    need: Need


def requirements(subject: Subject) -> list[Requirement]:
    """One for each feature, at its first use."""
    found: dict[tuple[str, Need], Span] = {}
    seen: set[object] = set()
    for op, fit in subject.fits:
        if fit and fit.signature not in seen:
            seen.add(fit.signature)
            for modifier, need in (*fit.signature.needs, *_width_needs(op)):
                feature = f"`.{modifier}` on `{op.opcode}`" if modifier else f"`{mnemonic(op)}`"
                found.setdefault((feature, need), op.node.mnemonic)
        if op.operands and isinstance(source := op.operands[-1], Special):
            facts = special_register(source.name)
            need = Need(facts.version, (Arch(facts.target),))
            found.setdefault((f"`{source.name}`", need), op.node.operands[-1].span)
    return [Requirement(feature, span, need) for (feature, need), span in found.items()]


def newest_requirement(subject: Subject) -> Requirement | None:
    """What sets the least `.version` for this module: its target, or else one of its instructions."""
    target, directive = subject.unit.target, subject.unit.module.target
    found = list(subject.shared(requirements))
    if directive and target in LEAST_VERSION:
        found.insert(0, Requirement(f"`.target {target}`", directive.span, Need(LEAST_VERSION[target])))
    return max(found, key=lambda requirement: requirement.need.version, default=None)


def set_version(directive: nodes.Version, version: Version) -> tuple[Edit, ...]:
    span, old = directive.span, version_text(directive.number)
    start = span.start + span.text.find(old)
    return (
        (Edit(Span(span.source, start, start + len(old)), version_text(version)),) if old in span.text else ()
    )


def _width_needs(op: Op) -> list[tuple[None, Need]]:
    is_wide = op.opcode in ("ld", "st") and (access_size(op) or 0) > _WIDEST_PLAIN_ACCESS
    return [(None, _WIDE_ACCESS)] if is_wide else []
