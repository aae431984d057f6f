"""Says what is wrong with an address that leads nowhere."""

from __future__ import annotations

from ptxtool.backends.emulator.memory.access import Site
from ptxtool.backends.emulator.memory.regions import GENERIC, RANK_SHIFT, Region, RegionMap, window_of
from ptxtool.core.diagnostics import Diagnostic, Note, Severity

_NULL_PAGE = 1024
_SLACK = 4096  # how far from a variable an address still counts as that variable's


def stray_address(site: Site, regions: RegionMap, who: str, address: int) -> Diagnostic:
    """`address` is as the instruction gave it."""
    deed = f"{who} {site.verb} {site.width} B"
    generic = address if site.space in (None, "global") else address + GENERIC
    if window_of(generic) == (site.space or window_of(generic)) and (region := regions.nearest(generic)):
        return _out_of_bounds(site, region, deed, generic - region.base)
    if wrong := _wrong_space(site, regions, deed, address):
        return wrong
    shown = f"{address % (1 << 64):#x}"
    if 0 <= address < _NULL_PAGE and site.space in (None, "global"):
        cure = "Pass a buffer for this pointer in the spec, or test it before use."
        return Diagnostic("out-of-bounds", f"{deed} at {shown}, through a null pointer", site.op.span, cure)
    kind = "buffer" if site.space in (None, "global") else f".{site.space} variable"
    cure = "Start from a pointer param or a variable's address, and keep all 64 bits of a global pointer."
    return Diagnostic("out-of-bounds", f"{deed} at {shown}, which is in no {kind}", site.op.span, cure)


def _out_of_bounds(site: Site, region: Region, deed: str, offset: int) -> Diagnostic:
    kind = "buffer" if region.role else f".{region.space} variable"
    side = "before the start" if offset < 0 else "past the end"
    message = f"{deed} at {region.name}{offset:+}, {side} of the {region.size}-byte {kind}"
    cure = "Guard the access with a test of the index, or correct the index or the size."
    if region.space == "shared" and region.declaration is None:
        cure = "Raise `shared` in the spec, which gives this array its size, or correct the index."
    elif abs(offset) >= (1 << 31) + region.size:
        cure = "An offset this large is often a negative 32-bit value that was widened as unsigned."
    notes = (Note(f"{region.name} is declared here", region.declaration),) if region.declaration else ()
    return Diagnostic("out-of-bounds", message, site.op.span, cure, notes=notes)


def _wrong_space(site: Site, regions: RegionMap, deed: str, address: int) -> Diagnostic | None:
    opcode, expected = site.op.opcode, f"a .{site.space} address" if site.space else "a generic address"
    readings = [(address, "generic"), (address + GENERIC, "own"), (address - GENERIC, "converted")]
    if 0 < address < 1 << 28:
        readings.append((address % (1 << RANK_SHIFT) + GENERIC, "own"))
    for candidate, form in readings:
        region = regions.nearest(candidate)
        if region is None or not -_SLACK < candidate - region.base < region.size + _SLACK:
            continue
        if form == "own" and address < _NULL_PAGE:
            continue
        space, place = region.space, f"{region.name}{candidate - region.base:+}"
        if form == "converted":
            found, cure = (
                f"{place} after a `cvta` from the wrong space",
                f"It is in .{space}: convert it once.",
            )
        elif form == "own":
            found = f"the .{space} address of {place}"
            cure = f"Use `{opcode}.{space}`, or convert the address with `cvta.{space}` and name no space."
        elif space == "global":
            found, cure = f"the .global address of {place}", f"Use `{opcode}.global`."
        else:
            found = f"the generic address of {place}, in .{space}"
            cure = f"Name no space in `{opcode}`, or use `cvta.to.{space}` and then `{opcode}.{space}`."
        return Diagnostic("wrong-space", f"{deed} at {expected}, but has {found}", site.op.span, cure)
    for region in regions.regions:
        offset = (address - region.base) % (1 << 32)
        if (
            region.space == "global"
            and abs(address) < 1 << 32
            and address >= _NULL_PAGE
            and offset < region.size
        ):
            message = f"{deed} at {address % (1 << 32):#x}, which is only the low half of a global pointer"
            cure = "Keep global pointers in 64-bit registers, and use them with `.global`."
            return Diagnostic("wrong-space", message, site.op.span, cure)
    return None


def misaligned(site: Site, region: Region, who: str, offset: int, align: int) -> Diagnostic:
    message = f"{who} {site.verb} {site.width} B at {region.name}+{offset}, which is not {align}-byte aligned"
    cure = f"Keep the offset a multiple of {align}, or use narrower accesses."
    notes: tuple[Note, ...] = ()
    if region.base % align:
        message += f": ptxas puts {region.name} {region.base % align} B past such a boundary"
        cure = f"Declare {region.name} with `.align {align}`."
        notes = (Note(f"{region.name} is declared here", region.declaration),) if region.declaration else ()
    return Diagnostic("misaligned-access", message, site.op.span, cure, notes=notes)


def weak_alignment(site: Site, region: Region, align: int) -> Diagnostic:
    return Diagnostic(
        "weak-alignment",
        f"this access needs {align}-byte alignment, but {region.name} is declared with {region.align}: "
        "only its place among the other variables aligns it",
        site.op.span,
        f"Declare {region.name} with `.align {align}`.",
        Severity.WARNING,
        (Note(f"{region.name} is declared here", region.declaration),) if region.declaration else (),
    )


def read_only(site: Site, region: Region, who: str, position: int) -> Diagnostic:
    place = region.name_position(position)
    if region.role is None or region.space == "const":
        message = f"{who} writes {place}, but .{region.space} memory is read-only"
        return Diagnostic("wrong-space", message, site.op.span, "Copy it to .local memory first.")
    return Diagnostic(
        "input-modified",
        f"{who} changes {place}, but `{region.name}` is an input",
        site.op.span,
        f"Check which pointer this uses. If the kernel is meant to write {region.name}, give it "
        "`role: inout` or `role: scratch`.",
    )
