"""What each output of a case should hold, and how near is near enough."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ptxtool.core.diagnostics import cannot
from ptxtool.core.source import Span
from ptxtool.launch import Array
from ptxtool.spec.arrays import as_numbers, fitted
from ptxtool.spec.buffers import BufferPlan, declared_buffers
from ptxtool.spec.fields import FunctionName
from ptxtool.spec.inputs import Inputs
from ptxtool.spec.plan import Plan
from ptxtool.spec.scope import Lazy, shown
from ptxtool.spec.user_code import load_function
from ptxtool.verify.coverage import check_none_missing, check_none_unknown
from ptxtool.verify.formulas import Formulas
from ptxtool.verify.sampling import LARGE_CASE_ELEMENTS, Claim, LazyArray, Sample
from ptxtool.verify.tolerance import Bound, Rule, rule_for

CODE = "invalid-reference"


@dataclass(frozen=True, eq=False)
class Expected:
    buffer: BufferPlan
    claims: tuple[Claim, ...]  # each with `values` in the shape of `output[index]`
    bound: Bound
    span: Span  # of the reference


@dataclass(frozen=True, eq=False)
class _Claims:
    by_output: Mapping[str, tuple[Claim, ...]]

    @property
    def nbytes(self) -> int:
        return sum(claim.values.nbytes for claims in self.by_output.values() for claim in claims)


def expectations(inputs: Inputs, may_sample: bool = True) -> dict[str, Expected]:
    """For each output but those with `same_as`. The plan must have passed `check_coverage`."""
    plan, reference = inputs.plan, inputs.plan.case.recipe.reference
    is_large = sum(buffer.size for buffer in plan.buffers.values()) > LARGE_CASE_ELEMENTS
    sample = Sample(inputs.seed, may_sample and is_large)
    outputs = {name: buffer for name, buffer in plan.outputs.items() if buffer.same_as is None}
    if reference is None or not outputs:
        return {}
    if isinstance(reference, FunctionName):
        claims = _called(reference, inputs, sample).by_output
        check_none_missing(claims, outputs, load_function(reference))
        spans = dict.fromkeys(outputs, reference.span)
    else:
        formulas = Formulas(reference, inputs)
        spans = {name: reference[name].span for name in outputs}
        claims = {name: _evaluated(formulas, outputs[name], spans[name], inputs, sample) for name in outputs}
    return {
        name: Expected(buffer, claims[name], _bound(buffer, claims[name], inputs, sample), spans[name])
        for name, buffer in outputs.items()
    }


def _output_types(plan: Plan) -> Hashable:
    return tuple((name, buffer.dtype.name, buffer.shape) for name, buffer in plan.outputs.items())


def _evaluated(
    formulas: Formulas, output: BufferPlan, span: Span, inputs: Inputs, sample: Sample
) -> tuple[Claim, ...]:
    def evaluate() -> _Claims:
        return _Claims({output.name: (_checked(formulas.claim(output, sample), output, span),)})

    needed = inputs.fingerprint(formulas.names_needed(output.name), inputs.plan.scope)
    key = span, output.name, sample, _output_types(inputs.plan), needed
    return inputs.memo.get(key, evaluate).by_output[output.name]


def _called(where: FunctionName, inputs: Inputs, sample: Sample) -> _Claims:
    plan, function = inputs.plan, load_function(where)

    def buffer(name: str) -> Array | LazyArray:
        is_lazy = "sample" in names and plan.readable[name].dtype.is_float
        return LazyArray(inputs.arrays[name], plan.readable[name].dtype) if is_lazy else inputs.widened(name)

    def call() -> _Claims:
        results = function.call(available)
        if not isinstance(results, Mapping) and results is not None and len(plan.outputs) == 1:
            results = dict.fromkeys(plan.outputs, results)
        if not isinstance(results, Mapping):
            message = f"`{where.name}` returned {type(results).__name__}, not a dict of outputs"
            cure = f'End it with `return {{"{next(iter(plan.outputs))}": ...}}`.'
            raise cannot(CODE, message, function.span, cure)
        others = _outputs_of_other_variants(plan)
        wanted = {name: result for name, result in results.items() if name not in others}
        check_none_unknown(wanted, plan.outputs, function)
        return _Claims({n: _claims(result, plan.outputs[n], function.span) for n, result in wanted.items()})

    available = plan.scope.beneath(Lazy([*plan.readable], buffer)).beneath({"sample": sample})
    names = function.argument_names(available)
    key = function.function, sample, _output_types(plan), inputs.fingerprint(names, plan.scope)
    return inputs.memo.get(key, call)


def _outputs_of_other_variants(plan: Plan) -> set[str]:
    file = plan.case.spec.file
    declared = [declared_buffers(file.recipe(variant)) for variant in file.variants]
    names = {name for found in declared for name, buffer in found.items() if buffer.role in ("out", "inout")}
    return names - plan.outputs.keys()


def _claims(result: Any, output: BufferPlan, span: Span) -> tuple[Claim, ...]:
    are_claims = isinstance(result, list | tuple) and result and all(isinstance(r, Claim) for r in result)
    claims = result if are_claims else [result if isinstance(result, Claim) else Claim(..., result)]
    return tuple(_checked(claim, output, span) for claim in claims)


def _checked(claim: Claim, output: BufferPlan, span: Span) -> Claim:
    try:
        shape = np.shape(np.broadcast_to(False, output.shape)[claim.index])
    except (IndexError, TypeError, ValueError) as error:
        message = f"the sampled index does not suit `{output.name}`: {error}"
        raise cannot(CODE, message, span, f"It must index an array of shape {list(output.shape)}.") from None
    values = as_numbers(claim.values, exact=not output.dtype.is_float)
    if values is None:
        message = f"the reference of `{output.name}` is {shown(claim.values)}, not an array of numbers"
        raise cannot(CODE, message, span, "Give a NumPy array.")
    values = _comparable(values, output)
    if (shaped := fitted(values, shape)) is None:
        part = f"`{output.name}`" if claim.index is ... else "the sampled part"
        message = (
            f"the reference of `{output.name}` has the shape {list(values.shape)}, and {part} {list(shape)}"
        )
        raise cannot(CODE, message, span, "Make the two shapes agree.")
    return Claim(claim.index, shaped, claim.rest_unchanged)


def _comparable(values: Array, output: BufferPlan) -> Array:
    """f64, or for an integer output its own dtype, into which integers wrap as the hardware's do."""
    is_whole = values.dtype.kind in "biu" or (
        values.dtype == object and all(isinstance(item, int) for item in values.flat)
    )
    if output.dtype.is_float or not is_whole:
        return values.astype(np.float64, copy=False)
    if values.dtype == object:
        values = np.asarray(values % (1 << 64)).astype(np.uint64)
    return output.dtype.narrow(values)


def _bound(output: BufferPlan, claims: tuple[Claim, ...], inputs: Inputs, sample: Sample) -> Bound:
    rule = rule_for(output, inputs.plan)
    if rule.baseline is None:
        return rule.bound()
    theirs = _called(rule.baseline, inputs, sample).by_output
    check_none_missing(theirs, [output.name], load_function(rule.baseline))
    return rule.bound(_worst_error(output, claims, theirs[output.name], rule))


def _worst_error(output: BufferPlan, ours: tuple[Claim, ...], theirs: tuple[Claim, ...], rule: Rule) -> float:
    assert rule.baseline is not None
    if len(theirs) == 1 and theirs[0].index is ...:
        theirs = tuple(Claim(claim.index, theirs[0].values[claim.index]) for claim in ours)
    if [claim.values.shape for claim in ours] != [claim.values.shape for claim in theirs]:
        message = f"the baseline and the reference give different parts of `{output.name}`"
        raise cannot(CODE, message, rule.baseline.span, "Call `sample.indices` alike in both.")
    worst = 0.0
    for exact, plain in zip(ours, theirs, strict=True):
        with np.errstate(all="ignore"):
            errors = np.abs(output.dtype.narrow(plain.values).astype(np.float64) - exact.values)
        error = float(np.max(errors, where=np.isfinite(exact.values), initial=0.0))
        if not np.isfinite(error):
            message = f"the baseline of `{output.name}` is NaN or infinite where the reference is finite"
            raise cannot(CODE, message, rule.baseline.span, "That would allow any error. Mend the baseline.")
        worst = max(worst, error)
    return worst
