import pytest

from wardgate.files import file_name


@pytest.mark.parametrize("name", ["St. Mary's (East)", "Guy’s & St Thomas’", "दिल्ली", "東京", "a" * 100])
def test_an_ordinary_site_name_is_its_own_file_name(name):
    assert file_name(name, dots=True) == name


def test_awkward_names_become_distinct_files_that_any_system_can_hold(tmp_path):
    names = [
        "..",
        ".a",
        "a.",
        "a/b",
        "a\\b",
        "a:b",
        "CON",
        "nul.txt",
        "aux .x",
        "-x",
        "a\u202eb",
        "東" * 200,
        "東" * 199,
    ]
    safe = [file_name(name, dots=True) for name in names]
    assert len(set(safe)) == len(names) and not set("".join(safe)) & set("./\\:\u202e") and not set(safe) & set(names)
    for one in safe:
        (tmp_path / f"{one}.{one}.not-gated.wgmodel").touch()
    assert "." not in file_name("risk.North")
