"""What the first rows of a CSV file do not show, in memory and on blocks."""

import pytest

from foretell.blocked.matrix import Blocked
from foretell.errors import ScriptError
from tests.io.blocks import assert_reads_alike, on_disk, read_into
from tests.io.files import saved


@pytest.fixture(params=["memory", "disk", "workers"])
def read(request, tmp_path):
    makers = {"disk": on_disk, "workers": lambda: request.getfixturevalue("workers")}
    store = makers[request.param]() if request.param in makers else None

    def read(text, **options):
        value = read_into(store, saved(tmp_path / "x.csv", text), **options)
        return value.collected() if isinstance(value, Blocked) else value

    return read


def whole_numbers(*late):
    return "p;q\n" + "".join("500;1\n" * 300 + x + "\n" for x in late)


@pytest.mark.parametrize("data_type", ["matrix", "frame"])
def test_a_late_number_with_two_readings_is_an_error(read, data_type):
    with pytest.raises(ScriptError, match=r'line 302: found "1.234".* pass decimal='):
        read(whole_numbers("1.234;1", "2;-12.000"), data_type=data_type)


@pytest.mark.parametrize("late", [("1.234;1", "2;1.5"), ("2;0.125", "1.234;1")])
def test_a_number_anywhere_settles_the_mark(read, late):
    assert 1.234 in read(whole_numbers(*late))[:, 0]
    assert "1.234" in read(whole_numbers(*late), data_type="frame")["p"].to_pylist()


def test_only_the_numbers_that_are_read_count(read):
    text = "name;p;q\n" + "a;5;1\n" * 300 + "1.5;5;1.234\n"
    assert read(text, data_type="frame", columns=["name", "p"]).shape == (301, 2)
    with pytest.raises(ScriptError, match="line 302"):
        read(text, data_type="frame")
    assert read(text, data_type="frame", decimal=",")["q"][-1].as_py() == "1234"


@pytest.mark.parametrize("header", ["k,p\n", '"k","p"\n', "\ufeffk,p\n", "k,p\r\n"])
def test_a_repeated_header_is_no_row_of_a_frame(read, header):
    frame = read((header + "k,1\n" * 300) * 3, data_type="frame", schema="string,int")
    assert frame.to_pydict() == {"k": ["k"] * 900, "p": [1] * 900}


def test_a_repeated_header_above_row_labels(read):
    assert read((",p\n" + "0,1\n" * 300) * 2, data_type="frame").to_pydict() == {"p": ["1"] * 600}


@pytest.mark.parametrize("text", ["0,1\n5,6\n0,1\n", "word\nthe\nword\n"])
def test_a_row_that_may_be_data_stays(read, text):
    assert read(text, data_type="frame", header=True).num_rows == 2


def test_a_repeated_header_in_a_matrix_is_named(tmp_path):
    path = saved(tmp_path / "x.csv", ("p,q\n" + "1,2\n" * 300) * 2)
    assert "repeats the header" in assert_reads_alike(on_disk(), path)
