"""What ptxas makes of a module."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ptxtool.core.targets import Arch


@dataclass(frozen=True)
class Resources:
    registers: int
    spill_bytes: int  # stores plus loads
    stack_bytes: int
    shared_bytes: int  # static
    barriers: int


@dataclass(frozen=True)
class Binary:
    arch: Arch
    cubin: bytes = field(repr=False)
    resources: Mapping[str, Resources]  # by entry
