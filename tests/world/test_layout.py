import pytest
from hypothesis import given
from hypothesis import strategies as st

from citc_jax import UserError
from citc_jax.config.settings import Settings
from citc_jax.runtime.inputs import with_inputs
from citc_jax.world.layout import read_layout

ROWS = ["######", "#..#C#", "#....#", "######"]
LAYOUT = "/".join(ROWS)


@given(
    mark=st.sampled_from(["", "\ufeff"]),
    end=st.sampled_from(["\n", "\r\n", "\r", "  \n", "\t\r\n", "\n\n"]),
    before=st.sampled_from(["", "\n"]),
    after=st.sampled_from(["", "\n", "\r\n \r\n"]),
    floor=st.sampled_from(". "),
)
def test_files_as_editors_save_them_read_the_same(
    tmp_path_factory, mark, end, before, after, floor
):
    file = tmp_path_factory.getbasetemp() / "layout.txt"
    file.write_bytes((mark + before + end.join(ROWS).replace(".", floor) + after).encode())
    assert read_layout(file) == read_layout(LAYOUT) == LAYOUT


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"####\n\n#.#\n####", "line 3, column 4: this row has 3 squares, and the first has 4"),
        (b"####\n#...#\n####", "line 2, column 5: this row has 5"),
        (b"####\n#.x#\n####", "line 2, column 3: unknown character 'x'"),
        (b"####\n#\t.#\n####", r"line 2, column 2: unknown character '\\t'"),
        (b"####\n#...\n####", "line 2, column 4: the border must be wall"),
        (b"####\n#CC#\n####", "line 2, column 3: a second C"),
        (b"###\n#.#\n###", "two open squares"),
        (b" \n", "is empty"),
        (b"####\n" * 34, "34 rows and 4 columns"),
        (b"#" * 200_000, "too large"),
        ("\n".join(ROWS).encode("utf-16"), "not UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_its_place(tmp_path, content, message):
    (tmp_path / "room.txt").write_bytes(content)
    with pytest.raises(UserError, match=f"room.txt.*{message}"):
        read_layout(tmp_path / "room.txt")


def test_a_layout_sets_the_grid_size():
    assert Settings().changed({"layout": LAYOUT}).task.grid_size == 6


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"layout": "absent.txt"}, "cannot read the layout 'absent.txt'"),
        ({"layout": LAYOUT, "grid_size": 9}, "needs grid_size=6, not 9"),
        ({"llc_layout": LAYOUT}, "needs grid_size=6, not 13"),
        ({"layout": LAYOUT, "favoured": (1, 3)}, "row 1 and column 3 .* not an open square"),
        ({"llc_favoured": "12,1"}, "not an open square"),
        ({"favoured": "corner"}, "a row and a column"),
        ({"layout": "######/#.#..#/######"}, "walled in"),
        ({"wall_density": 0.2, "starts": abs}, "draw their own starts"),
    ],
)
def test_settings_that_do_not_fit_are_refused(changes, message):
    with pytest.raises(UserError, match=message):
        with_inputs(Settings(), changes)
