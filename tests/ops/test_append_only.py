"""Appending to a long list copies nothing, and changes no list that shares its entries."""

import pickle
import tracemalloc
from functools import reduce

import foretell as ft
from foretell.ops.append_only import appended


def test_every_length_together_takes_room_in_proportion():
    tracemalloc.start()
    lists = [()]
    for entry in range(5000):
        lists.append(appended(lists[-1], entry))
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 5000 * 300
    assert [list(x) for x in lists[::500]] == [list(range(x)) for x in range(0, 5001, 500)]


def test_it_stands_in_for_a_tuple():
    entries, plain = reduce(appended, range(100), ()), tuple(range(100))
    appended(entries, "hidden")
    assert (entries, hash(entries), entries[-1], entries[97:]) == (
        plain,
        hash(plain),
        99,
        plain[97:],
    )
    assert pickle.loads(pickle.dumps(entries)) == plain


def test_two_lists_that_grow_from_one_stay_apart():
    script = """L = list()
    for (i in 1:100) L = append(L, i)
    A = append(L, -1); B = append(L, -2)
    [R, first] = remove(B, 1)
    s = length(L) + " " + as.scalar(A[101]) + " " + as.scalar(B[101]) + " " + as.scalar(R[100])"""
    assert ft.compile(script, outputs=["s"]).run()["s"] == "100 -1 -2 -2"
