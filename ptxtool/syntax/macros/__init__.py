"""The `.ptxm` macro layer: PTX plus constants, includes, macros, loops and conditions."""

from ptxtool.syntax.macros.expander import Expanded, expand

__all__ = ["Expanded", "expand"]
