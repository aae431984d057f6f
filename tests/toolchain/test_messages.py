from ptxtool.core.source import Source
from ptxtool.toolchain.binary import Resources
from ptxtool.toolchain.messages import read_messages, read_resources

SOURCE = Source(
    "mine.ptx",
    ".entry a() {\n wgmma.mma_async;\n}\n.entry b() {\n // wgmma.mma_async\n wgmma.mma_async;\n}\n",
)


def read(log):
    return [(d.code, d.severity, d.span and d.span.line, d.message) for d in read_messages(log, SOURCE)]


def test_messages_come_in_line_order_without_the_closing_remark():
    log = (
        "ptxas kernel.ptx, line 6; error   : Second\n"
        "ptxas kernel.ptx, line 2; warning : First\n"
        "ptxas info    : 0 bytes gmem\n"
        "ptxas fatal   : Ptx assembly aborted due to errors\n"
    )
    assert read(log) == [("ptxas-warning", "warning", 2, "First"), ("ptxas-error", "error", 6, "Second")]


def test_what_is_not_understood_passes_through_whole():
    log = "a new kind of line\nptxas error   : Two\n  lines\nptxas other.c, line 2; error   : Elsewhere\n"
    messages = [message for _, _, _, message in read(log)]
    assert messages == ["a new kind of line", "Two\n  lines", "other.c, line 2: Elsewhere"]


def test_serialised_wgmma_with_no_line_points_into_the_function_named():
    log = (
        "ptxas info    : (C7512) Potential Performance Loss: wgmma.mma_async instructions are serialized "
        "due to insufficient register resources for the function 'b'\n"
    )
    ((code, severity, line, message),) = read(log)
    assert (code, severity, line) == ("wgmma-serialized", "warning", 6)
    assert message.endswith("for the function 'b' (C7512)")


def test_a_line_number_inside_a_message_becomes_its_span():
    log = "ptxas info    : (C7517) warpgroup.wait is injected in around line 3 by compiler in function 'a'\n"
    message = "warpgroup.wait is injected by compiler in function 'a' (C7517)"
    assert read(log) == [("wgmma-serialized", "warning", 3, message)]


def test_an_unknown_performance_loss_is_still_a_warning():
    assert read("ptxas info    : (C7599) New\n") == [("ptxas-warning", "warning", None, "(C7599) New")]


def test_resources_are_by_entry_and_include_the_spills_of_callees():
    log = """\
ptxas info    : Compiling entry function 'a' for 'sm_90'
ptxas info    : Function properties for a
    8 bytes stack frame, 4 bytes spill stores, 12 bytes spill loads
ptxas info    : Used 24 registers, used 2 barriers, 256 bytes smem, 360 bytes cmem[0]
ptxas info    : Function properties for callee
    64 bytes stack frame, 16 bytes spill stores, 16 bytes spill loads
ptxas info    : Compiling entry function 'b' for 'sm_90'
ptxas info    : Used 4 registers, used 0 barriers
"""
    assert read_resources(log) == {"a": Resources(24, 48, 8, 256, 2), "b": Resources(4, 0, 0, 0, 0)}


def test_a_renamed_ptxas_is_understood():
    log = "ptxas-13.5 info    : 0 bytes gmem\nptxas-13.5 kernel.ptx, line 2; error   : Unknown symbol 'x'\n"

    found = read_messages(log, Source("k.ptx", "first\nsecond\n"))

    assert [(d.code, d.span.line, d.message) for d in found] == [("ptxas-error", 2, "Unknown symbol 'x'")]
