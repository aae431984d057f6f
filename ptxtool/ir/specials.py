"""The special registers, such as `%tid.x` and `%laneid`."""

from typing import NamedTuple


class SpecialRegister(NamedTuple):
    type: str = "u32"
    is_vector: bool = False  # read as `.x`, `.y` and `.z`
    per_thread: bool = False  # differs between the threads of a block
    version: tuple[int, int] = (1, 0)
    target: int = 0


_PER_THREAD = SpecialRegister(per_thread=True)
_CLUSTER = SpecialRegister(version=(7, 8), target=90)
_RESERVED = SpecialRegister("b32", version=(7, 6), target=80)

SPECIAL_REGISTERS: dict[str, SpecialRegister] = {
    "%tid": SpecialRegister(is_vector=True, per_thread=True),
    **dict.fromkeys(("%ntid", "%ctaid", "%nctaid"), SpecialRegister(is_vector=True)),
    **dict.fromkeys(("%laneid", "%warpid"), _PER_THREAD),
    **{f"%lanemask_{order}": _PER_THREAD for order in ("eq", "le", "lt", "ge", "gt")},
    **dict.fromkeys(
        ("%nwarpid", "%smid", "%nsmid", "%clock", "%clock_hi", "%globaltimer_lo", "%globaltimer_hi"),
        SpecialRegister(),
    ),
    **dict.fromkeys(("%gridid", "%clock64", "%globaltimer"), SpecialRegister("u64")),
    **dict.fromkeys(("%total_smem_size", "%dynamic_smem_size"), SpecialRegister(version=(4, 1))),
    **dict.fromkeys(
        ("%clusterid", "%nclusterid", "%cluster_ctaid", "%cluster_nctaid"), _CLUSTER._replace(is_vector=True)
    ),
    **dict.fromkeys(("%cluster_ctarank", "%cluster_nctarank"), _CLUSTER),
    "%is_explicit_cluster": _CLUSTER._replace(type="pred"),
    "%aggr_smem_size": SpecialRegister(version=(8, 1), target=90),
    "%current_graph_exec": SpecialRegister("u64", version=(8, 0), target=50),
    **{f"%reserved_smem_offset_{part}": _RESERVED for part in ("begin", "end", "cap", "0", "1")},
    **{f"%pm{n}": SpecialRegister() for n in range(8)},
    **{f"%pm{n}_64": SpecialRegister("u64") for n in range(8)},
    **{f"%envreg{n}": SpecialRegister("b32") for n in range(32)},
}


def special_register(name: str) -> SpecialRegister:
    """The facts of a resolved `Special`, whose name may end in a component."""
    return SPECIAL_REGISTERS[name.partition(".")[0]]
