"""The instruction table: every form of the ISA, with its operands and the least version and target."""

from ptxtool.ir.instructions.effects import effects, reads, writes
from ptxtool.ir.instructions.fit import Fault, Fit, Misfit, best_fit
from ptxtool.ir.instructions.notation import Form, Parameter, forms, opcodes
from ptxtool.ir.instructions.signatures import Signature, is_type, signatures, state_space

__all__ = [
    "Fault", "Fit", "Form", "Misfit", "Parameter", "Signature", "best_fit", "effects", "forms", "is_type",
    "opcodes", "reads", "signatures", "state_space", "writes",
]  # fmt: skip
