"""Only a GPU runs the shipped specs' large cases, but a mistake in their launches shows without one."""

import pytest

from ptxtool.commands.library import shipped_specs
from ptxtool.commands.run.runner import CaseRunner, RunOptions
from ptxtool.commands.run.selection import Selection
from ptxtool.emulator.backend import EmulatorBackend
from ptxtool.spec.plan import plan_case


@pytest.mark.parametrize("name", ["attention", "prefill", "paged_attention", "linear", "step_attention"])
def test_every_large_case_has_a_launch_on_an_h100(name):
    runner = CaseRunner(EmulatorBackend(), RunOptions())
    cases, problems = runner.select([shipped_specs()[name]], Selection())

    plans = [plan_case(runner.context(case), runner.backend.device) for case in cases if case.gpu_only]

    assert problems == []
    assert plans
    assert all(plan.launches and not plan.warnings for plan in plans)
