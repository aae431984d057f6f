import pytest

BODY = """
    .reg .f32 %x;
    .reg .b64 %p;
    ld.param.u64 %p, [p];
    ld.global.f32 %x, [%p];
    .for i in range(3)
    ex2.approx.ftz.f32 %x,
        %x;
    .endfor
    st.global.f32 [%p], %x;
    ret;
"""


@pytest.fixture
def path(kernel_file):
    return kernel_file(BODY, name="k.ptxm", params=".param .u64 p")


def test_machine_code_is_tied_to_the_line_that_the_user_wrote(cli, path):
    (listing,) = cli("sass", path, "--format", "json").json["sass"]
    code = listing["instructions"]
    assert [(i["file"], i["line"]) for i in code if i["text"].startswith("MUFU.EX2")] == [(str(path), 12)] * 3
    assert (listing["mix"]["MUFU"], sum(listing["mix"].values())) == (3, len(code))
    assert code[-1]["text"] == "EXIT"


def test_by_line_gathers_a_lines_code_under_it(cli, path):
    lines = cli("sass", path, "--by-line").out.splitlines()
    at = lines.index("k.ptxm:12  ex2.approx.ftz.f32 %x,")
    assert [line.split()[1] for line in lines[at + 1 : at + 4]] == ["MUFU.EX2"] * 3


def test_an_unknown_entry_is_refused_with_the_choices(cli, path):
    result = cli("sass", path, "--entry", "other")
    assert (result.code, "Its entries are k." in result.err) == (2, True)
