"""Without a GPU, the emulator runs the case and a script prints a report in ncu's format."""

import csv
import io
import shlex
from collections import Counter
from html.parser import HTMLParser

import pytest

from ptxtool.commands.profile import profile
from ptxtool.commands.profile.bounds import find_bound
from ptxtool.emulator.backend import EmulatorBackend
from ptxtool.gpu import profiling
from ptxtool.toolchain.discovery import find_ncu
from ptxtool.toolchain.ncu import UNIT_METRICS, Counters

MARKUP = "</script><img src=x onerror=alert(1)>[bold]"
PRELUDE = f"""\
.macro inner x
    ex2.approx.ftz.f32 ${{x}}, ${{x}}; // {MARKUP}
.endm
.macro outer x
    inner ${{x}};
    sin.approx.ftz.f32 ${{x}}, ${{x}};
.endm"""
BODY = """
    .reg .f32 %x;
    .reg .b64 %p;
    ld.param.u64 %p, [out];
    ld.global.f32 %x, [%p];
    outer %x;
    inner %x;
    st.global.f32 [%p], %x;
    ret;
"""
EX2, SIN, INNER_IN_OUTER, INNER = 5, 9, 8, 18  # lines
SPEC = """
    ptx: k.ptxm
    grid: 1
    block: 1
    params: {out: {dtype: f32, shape: [n], role: inout, init: 0}}
    reference: {out: "where(arange(n) == 0, 2 ** sin(1), out)"}
    shapes: {small: {n: 1}, large: {n: 9}, middle: {n: 2}}
"""
START = 0x7F00_1234_0000


def raw_page(stalls, **use):
    """`stalls` has each reason's samples by address."""
    row = {"ID": "0", "Kernel Name": "k", "launch__grid_size": "1 (0: 1)", "gpu__time_duration.sum": "12500"}
    row |= {
        "launch__function_pcs": f"1 (0: {START})",
        "sm__cycles_elapsed.avg.per_second": "1575600000.25",
        "sm__warps_active.avg.pct_of_peak_sustained_active": "25",
    }
    row |= {metric: str(use.get(unit, 1.5)) for unit, metric in UNIT_METRICS.items()}
    for reason, counts in stalls.items():
        instances = "; ".join(f"{START + address:#x}: {count}" for address, count in counts.items())
        row[f"smsp__pcsamp_warps_issue_stalled_{reason}"] = f"{sum(counts.values())} ({instances})"
    page = io.StringIO()
    csv.writer(page, quoting=csv.QUOTE_ALL).writerows([row, [""] * len(row), row.values()])
    return page.getvalue()


@pytest.fixture
def spec(kernel_file, write):
    kernel_file(BODY, name="k.ptxm", prelude=PRELUDE, params=".param .u64 out")
    return write("k.yaml", SPEC)


@pytest.fixture
def fake_ncu(write, monkeypatch):
    monkeypatch.setattr(profile, "GpuBackend", lambda index: EmulatorBackend())

    def install(page="", log=None, version="2025.3.1.0"):
        script = f"""\
            #!/bin/sh
            case "$*" in
              --version) echo "Version {version} (build 1) (public-release)";;
              *--import*) cat {write("page.csv", page.encode())};;
              *) echo {shlex.quote(log or "")} > "$4"; exit 1;;
            esac"""
        path = write("ncu", script)
        path.chmod(0o755)
        monkeypatch.setenv("PTXTOOL_NCU", str(path))
        if log is None:
            monkeypatch.setattr(profiling, "_run_under", lambda *arguments: None)

    return install


@pytest.fixture
def sampled(cli, spec, fake_ncu):
    code = cli("sass", spec.with_suffix(".ptxm"), "--format", "json").json["sass"][0]["instructions"]
    first, sin, second = (each["address"] for each in code if each["text"].startswith("MUFU"))
    stalls = {
        "long_scoreboard": {0: 0, first: 45},
        "long_scoreboard_not_issued": {first: 44},
        "wait": {first: 5, sin: 30, second: 10},
        "some_new_reason": {1 << 20: 10},
    }
    fake_ncu(raw_page(stalls, dram=81.25, l2=90))
    return spec


def test_samples_are_summed_by_line_and_by_macro(cli, sampled):
    ran = cli("profile", sampled, "--format", "json")
    (found,) = ran.json["profiles"]
    assert (ran.code, found["shape"], found["samples"], found["duration_us"]) == (0, "large", 100, 12.5)
    assert found["sm_mhz"] == 1576
    assert (found["bound"], found["utilization"]["dram"], found["occupancy"]) == ("dram", 0.8125, 0.25)
    assert [(each["line"], each["share"]) for each in found["lines"]] == [(EX2, 0.6), (SIN, 0.3), (None, 0.1)]
    assert found["lines"][0]["stalls"] == {"long_scoreboard": 45, "wait": 15}
    assert [(c["line"], c["samples"]) for c in found["lines"][0]["calls"]] == [
        (INNER_IN_OUTER, 50),
        (INNER, 10),
    ]
    assert [(each["name"], each["samples"]) for each in found["macros"]] == [("outer", 80), ("inner", 60)]


def test_the_text_leads_with_the_bound_and_gives_stalls_in_words(cli, sampled):
    lines = [" ".join(line.split()) for line in cli("profile", sampled, "--top", 1).out.splitlines()]
    assert any(line.startswith("12.5 µs at 1576 MHz on ") for line in lines)
    assert any(line.startswith("Bound by the device memory, at 81% of peak.") for line in lines)
    assert f"60.0% k.ptxm:{EX2} 75% waiting for a load or mbarrier k.ptxm:{INNER_IN_OUTER} (83%)" in lines
    assert not any(line.startswith("30.0%") for line in lines)


def test_the_page_stands_alone_and_keeps_text_as_text(cli, sampled, tmp_path):
    assert cli("profile", sampled, "--html", tmp_path / "p.html").code == 0
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed((tmp_path / "p.html").read_text())
    assert any(text.endswith(MARKUP) for text in texts)
    assert [tag for tag, has in tags if tag in ("img", "script") or {"src", "href"} & {*has}] == ["script"]
    hot = [has["data-samples"] for tag, has in tags if tag == "tr" and has.get("data-line") == f"0:{EX2}"]
    assert hot == ["60", "60", "50", "10"]  # the summary, the PTX, and its two instructions


def test_a_page_never_replaces_a_source(cli, sampled):
    before = sampled.read_text()
    assert (cli("profile", sampled, "--html", sampled).code, sampled.read_text()) == (2, before)


def test_a_wrong_kernel_is_profiled_only_on_request(cli, sampled):
    sampled.write_text(sampled.read_text().replace("sin(1)", "7"))
    ran = cli("profile", sampled, "--format", "json")
    assert (ran.code, ran.json["profiles"]) == (1, [])
    assert len(cli("profile", sampled, "--no-verify", "--format", "json").json["profiles"]) == 1


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        ({"version": "2024.1.0.0"}, "missing-tool", "2025.3 or later"),
        ({"log": "==ERROR== ERR_NVGPUCTRPERM - no permission"}, "profiler-failed", "Run as root"),
        ({"log": "==ERROR== A driver resource was unavailable."}, "profiler-failed", "dcgmi"),
        ({"log": "==ERROR== LibraryNotLoaded"}, "profiler-failed", "LibraryNotLoaded"),
        ({"page": raw_page({}, tensor="n/a")}, "profiler-failed", "cannot read the report"),
        ({"page": "==WARNING== No kernels were profiled."}, "profiler-failed", "cannot read the report"),
        ({"page": raw_page({}).replace('"k"', '"other"')}, "profiler-failed", "other launches"),
    ],
)
def test_a_profiler_that_cannot_work_is_exit_2_with_the_fix(cli, spec, fake_ncu, options, code, words):
    fake_ncu(**options)
    ran = cli("profile", spec, "--format", "json")
    found = ran.diagnostics[-1]
    assert (ran.code, found["code"]) == (2, code)
    assert words in f"{found['message']} {found['help']}"


def test_a_missing_ncu_is_exit_2_with_the_fix(cli, spec, fake_ncu, monkeypatch):
    monkeypatch.setattr("ptxtool.toolchain.ncu.find_ncu", lambda: None)
    ran = cli("profile", spec)
    assert (ran.code, "Install Nsight Compute" in ran.err) == (2, True)


@pytest.mark.parametrize(
    ("use", "duration_us", "blocks", "kind", "words"),
    [
        ({"tensor": 0.9, "l2": 0.7}, 100, 132, "tensor", "90% of peak"),
        ({"l2": 0.8, "dram": 0.2}, 100, 132, "l2", "L2 cache"),
        ({"l2": 0.9, "dram": 0.8, "tensor": 0.7}, 100, 132, "dram", "80% of peak"),
        ({"l2": 0.83, "tensor": 0.79, "dram": 0.65}, 100, 132, "tensor", "79% of peak"),
        ({"dram": 0.3}, 2, 132, "launch", "short"),
        ({"dram": 0.3}, 100, 8, "grid", "8 of 132 SMs"),
        ({"dram": 0.3}, 100, 132, "latency", "waiting at a barrier"),
    ],
)
def test_what_bounds_a_kernel(use, duration_us, blocks, kind, words):
    samples = {0: Counter(selected=9, barrier=5, wait=1)}
    counters = Counters("k", blocks, duration_us, 1980, dict.fromkeys(UNIT_METRICS, 0.0) | use, 0.5, samples)
    bound = find_bound(counters, 132)
    assert (bound.kind, words in bound.explanation) == (kind, True)


@pytest.mark.gpu
def test_on_a_gpu_silu_waits_for_memory(cli):
    if find_ncu() is None:
        pytest.skip("needs Nsight Compute")
    ran = cli("profile", "silu", "--shape", "bf16_3001x5121", "--format", "json")
    assert ran.code == 0, ran.out
    (found,) = ran.json["profiles"]
    assert found["utilization"]["dram"] > 0.3 > found["utilization"]["tensor"]
    assert 100 < found["sm_mhz"] < 5000
    assert found["lines"][0]["file"].endswith("silu.ptx")
    assert next(iter(found["lines"][0]["stalls"])) == "long_scoreboard"
