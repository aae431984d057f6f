"""Nsight Compute's command line: what to ask it for, and reading its report."""

import csv
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from ptxtool.core.diagnostics import cannot
from ptxtool.toolchain.discovery import find_ncu
from ptxtool.toolchain.process import run_tool, timeout_s

INSTALL_NCU = (
    "Install Nsight Compute 2025.3 or later, from the CUDA Toolkit or with "
    "`conda install -c conda-forge nsight-compute`. Put ncu on the PATH, or name it in PTXTOOL_NCU."
)
_ALLOW_COUNTERS = (
    "Run as root, or put `options nvidia NVreg_RestrictProfilingToAdminUsers=0` in a file under "
    "/etc/modprobe.d and reboot. A container needs `--cap-add SYS_ADMIN`."
)

# The units that can bound a kernel. Every chip from sm_75 to sm_120 has these counters.
UNIT_METRICS = {
    unit: f"{counter}.avg.pct_of_peak_sustained_elapsed"
    for unit, counter in {
        "tensor": "sm__pipe_tensor_cycles_active",
        "dram": "gpu__dram_throughput",
        "l2": "lts__throughput",
        "l1": "l1tex__throughput",
        "issue": "sm__issue_active",
        "fma": "sm__pipe_fma_cycles_active",
        "alu": "sm__pipe_alu_cycles_active",
        "sfu": "sm__inst_executed_pipe_xu",
        "fp64": "sm__pipe_fp64_cycles_active",
    }.items()
}
DURATION_METRIC = "gpu__time_duration.sum"
_SM_CLOCK = "sm__cycles_elapsed.avg.per_second"
_OCCUPANCY = "sm__warps_active.avg.pct_of_peak_sustained_active"
_BLOCKS = "launch__grid_size"
_ENTRY_ADDRESS = "launch__function_pcs"
_STALL = re.compile(r"smsp__pcsamp_warps_issue_stalled_(\w+)(?<!_not_issued)")
_INSTANCE = re.compile(r"(\w+): (\d+)")

_LOG, _REPORT = "ncu.log", "kernels.ncu-rep"
_OLDEST = (2025, 3)  # the first that reads CUDA 13's cubins
_LONGEST_CELL = 1 << 30  # one cell lists every address of a kernel


@dataclass(frozen=True)
class Counters:
    """What ncu measured of one launch."""

    entry: str
    blocks: int
    duration_us: float
    sm_mhz: int  # cycles counted over that time, so under load it is below what NVML reports
    utilization: Mapping[str, float]  # by unit, as a share of its peak
    occupancy: float  # resident warps over the most that an SM holds
    samples: Mapping[int, Counter[str]]  # by an instruction's address in the entry, then by stall reason


@dataclass(frozen=True)
class Ncu:
    path: Path
    version: str

    def command(self, folder: Path, entries: Collection[str]) -> list[str]:
        """What to put before a program, to profile its launches of `entries` into `folder`."""
        metrics = [DURATION_METRIC, _SM_CLOCK, _OCCUPANCY, _BLOCKS, *UNIT_METRICS.values()]
        options = {
            "config-file": "off",
            "log-file": folder / _LOG,
            "export": folder / _REPORT,
            "clock-control": "none",  # locked clocks would slow every other user of the GPU too
            "kernel-name-base": "mangled",
            "kernel-name": f"regex:^({'|'.join(map(re.escape, entries))})$",
            "metrics": ",".join([*metrics, "group:smsp__pcsamp_warp_stall_reasons"]),
        }
        return [
            str(self.path),
            *(word for name, value in options.items() for word in (f"--{name}", str(value))),
        ]

    def raise_logged_error(self, folder: Path) -> None:
        log = folder / _LOG
        errors = re.findall(
            r"^==ERROR== *(.*)", log.read_text(errors="replace") if log.exists() else "", re.M
        )
        if not errors:
            return
        if "resource was unavailable" in errors[0]:
            hint = f"Stop other profilers, and run `dcgmi profile --pause`. Or else: {_ALLOW_COUNTERS}"
            raise cannot(
                "profiler-failed",
                "the GPU's performance counters are in use, or closed to this user",
                help=hint,
            )
        if "ERR_NVGPUCTRPERM" in errors[0]:
            message = "this user may not read the GPU's performance counters (ERR_NVGPUCTRPERM)"
            raise cannot("profiler-failed", message, help=_ALLOW_COUNTERS)
        hint = "Check that ncu can profile any CUDA program here: some virtual machines have no counters."
        raise cannot("profiler-failed", f"ncu {self.version} failed: {errors[0]}", help=hint)

    def read(self, folder: Path) -> list[Counters]:
        """In the order of the launches."""
        arguments = ["--config-file", "off", "--import", _REPORT, "--page", "raw", "--csv"]
        arguments += ["--print-units", "base", "--print-metric-instances", "details"]
        # In another locale, numbers get that locale's separators.
        finished = run_tool(self.path, arguments, timeout_s(), folder, {"LC_ALL": "C"})
        try:
            return read_counters(finished.output)
        except (KeyError, ValueError) as error:
            why = finished.output.strip()[-200:] if finished.status else str(error)
            message = f"cannot read the report of ncu {self.version}: {why}"
            raise cannot("profiler-failed", message, help=INSTALL_NCU) from None


def require_ncu() -> Ncu:
    path = find_ncu()
    if path is None:
        raise cannot("missing-tool", "there is no ncu (Nsight Compute) on this machine", help=INSTALL_NCU)
    match = re.search(r"Version ((\d{4})\.(\d+)[\d.]*)", run_tool(path, ["--version"], timeout_s()).output)
    if match is None:
        raise cannot("missing-tool", f"{path} is not Nsight Compute's ncu", help=INSTALL_NCU)
    if (int(match[2]), int(match[3])) < _OLDEST:
        raise cannot("missing-tool", f"{path} is version {match[1]}, from before CUDA 13", help=INSTALL_NCU)
    return Ncu(path, match[1])


def read_counters(raw_page: str) -> list[Counters]:
    csv.field_size_limit(_LONGEST_CELL)
    _units, *launches = csv.DictReader(line for line in raw_page.splitlines() if line.startswith('"'))
    return [_counters(row) for row in launches]


def _counters(row: Mapping[str, str]) -> Counters:
    (_, start), *_ = _INSTANCE.findall(row[_ENTRY_ADDRESS])
    samples: dict[int, Counter[str]] = defaultdict(Counter)
    for metric, cell in row.items():
        if reason := _STALL.fullmatch(metric):
            for address, count in _INSTANCE.findall(cell):
                if int(count):
                    samples[int(address, 0) - int(start, 0)][reason[1]] += int(count)

    def total(metric: str) -> float:
        return float(row[metric].partition(" (")[0])

    utilization = {unit: total(metric) / 100 for unit, metric in UNIT_METRICS.items()}
    duration_us, occupancy = total(DURATION_METRIC) / 1000, total(_OCCUPANCY) / 100
    blocks, sm_mhz = int(total(_BLOCKS)), round(total(_SM_CLOCK) / 1e6)
    return Counters(row["Kernel Name"], blocks, duration_us, sm_mhz, utilization, occupancy, dict(samples))
