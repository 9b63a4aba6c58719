import pytest

from nirvis.errors import InputError
from nirvis.io.lists import make_natural_sort_key, read_list

LINES = ["NIR/NIR_FP0001_1_a.jpg FP0001", "NIR/NIR_FP0002_1_a.jpg FP0002"]


@pytest.mark.parametrize(
    "text",
    [
        "\r\n".join(LINES),
        "\r".join(LINES),
        "\ufeff" + "\n".join(LINES),
        "\n\n" + "\n \n".join(LINES) + "\n,\n",
        "Probes, fold 1\npath label\n" + "\n".join(LINES),
        "\n".join(LINES).replace("/", "\\"),
        "\n".join('"' + line.replace(" ", '","') + '"' for line in LINES),
        *("\n".join(LINES).replace(" ", separator) for separator in (",", ";", "\t", " , ", "|", "   ")),
    ],
)
def test_entries_are_independent_of_line_endings_headers_and_separators(text, tmp_path):
    (tmp_path / "list.txt").write_bytes(text.encode())
    assert [f"{entry} {entry.label}" for entry in read_list(tmp_path / "list.txt")] == LINES


@pytest.mark.parametrize("line_number", [1, 2])
def test_error_for_malformed_line_gives_its_number(line_number, tmp_path):
    (tmp_path / "list.txt").write_text("\n".join(LINES).replace(f"{line_number}_1_a.jpg", "1_1_a"))
    with pytest.raises(InputError, match=f"line {line_number}"):
        read_list(tmp_path / "list.txt")


def test_natural_order_compares_numbers_by_value():
    assert sorted(["s10/1", "s2/10", "s2/9", "3"], key=make_natural_sort_key) == ["3", "s2/9", "s2/10", "s10/1"]


@pytest.mark.parametrize(
    ("header", "template", "expected_label"),
    [
        ("", "P9,{path}", "P9"),
        ("label;path", "P9;{path}", "P9"),
        (",path,Subject ID,notes", '0,{path},P9,"dark, blurred"', "P9"),
        ("path frame label", "{path} 3 P9", "P9"),
        ("", "{path},Ann Lee,,", "Ann Lee"),
        ("", "0,{path},P9", None),
    ],
)
def test_path_and_label_are_found_in_any_column(header, template, expected_label, tmp_path):
    (tmp_path / "list.csv").write_text(f"{header}\n{template.format(path='NI/day 1/001.HEIC')}")
    (entry,) = read_list(tmp_path / "list.csv")
    assert (str(entry), entry.label) == ("NI/day 1/001.HEIC", expected_label)


@pytest.mark.parametrize("line", ["a/1.jpg,b/1.jpg", "a/1.jpg b/1.jpg 1"])
def test_line_with_two_paths_is_rejected(line, tmp_path):
    (tmp_path / "list.txt").write_text(f"{line}\nc/1.jpg")
    with pytest.raises(InputError, match="line 1: expected one image path"):
        read_list(tmp_path / "list.txt")
