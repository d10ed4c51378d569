from hypothesis import given
from hypothesis import strategies as st

from verlforge.native.placement import place

OUTPUTS = st.lists(st.text("abc/.", min_size=1), min_size=1, max_size=40, unique=True)


def objects(count):
    return {f"/build/{number}.o" for number in range(count)}


def moved_by_each_removal(outputs, shards):
    before = place(outputs, shards)
    return [len(place(outputs - {gone}, shards).items() - before.items()) for gone in outputs]


@given(OUTPUTS, st.integers(0, 8))
def test_no_two_objects_share_one_of_twice_as_many_shards(outputs, spare):
    assert len(set(place(set(outputs), 2 * len(outputs) + spare).values())) == len(outputs)


@given(OUTPUTS, st.integers(1, 100))
def test_each_object_gets_a_shard_whatever_the_order(outputs, shards):
    shard_of = place(dict.fromkeys(outputs).keys(), shards)
    assert shard_of.keys() == set(outputs) and set(shard_of.values()) <= set(range(shards))
    assert shard_of == place(dict.fromkeys(reversed(outputs)).keys(), shards)


def test_an_object_that_comes_or_goes_moves_less_than_one_other_on_average():
    moved = moved_by_each_removal(objects(128), 256)
    assert sum(moved) < len(moved)


def test_among_few_shards_it_moves_none():
    assert set(moved_by_each_removal(objects(100), 32)) == {0}
