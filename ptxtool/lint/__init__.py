"""Rules that explain what ptxas refuses, and say what it never says."""

from ptxtool.lint.context import Context
from ptxtool.lint.merge import merge_refusals
from ptxtool.lint.registry import rules
from ptxtool.lint.rule import Rule
from ptxtool.lint.runner import run_resource_rules, run_rules
from ptxtool.lint.silencing import is_silenced

__all__ = ["Context", "Rule", "is_silenced", "merge_refusals", "rules", "run_resource_rules", "run_rules"]
