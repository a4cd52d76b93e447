"""Which things go for a budget."""

from hypothesis import given
from hypothesis import strategies as st

from roost.storage.choosing import fewest


def test_the_oldest_go_but_not_small_ones_before_a_large_one():
    assert fewest([5, 5, 5, 5], lambda _: 0, 7) == [0, 1]
    assert fewest([1, 1, 50, 1, 50], lambda _: 0, 30) == [2]


def test_things_that_share_their_space_go_together():
    assert fewest([1, 1, 1, 1], lambda chosen: 50 * ({1, 2} <= set(chosen)), 30) == [1, 2]


@given(
    own=st.lists(st.integers(0, 20), max_size=12),
    links=st.lists(st.tuples(st.sets(st.integers(0, 11), min_size=1), st.integers(1, 30))),
    wanted=st.integers(-5, 150),
)
def test_what_goes_is_enough_and_none_of_it_could_stay(own, links, wanted):
    def shared(chosen):
        return sum(size for holders, size in links if holders <= set(chosen))

    def freed(chosen):
        return sum(own[number] for number in chosen) + shared(chosen)

    chosen = fewest(own, shared, wanted)
    if freed(range(len(own))) < wanted:
        assert chosen == list(range(len(own)))
    else:
        assert freed(chosen) >= wanted
        assert all(freed(set(chosen) - {number}) < wanted for number in chosen)


def test_ten_thousand_things_need_few_questions():
    questions = []

    def shared(chosen):
        questions.append(len(chosen))
        return 100 * len(chosen)

    assert fewest([1] * 10_000, shared, 101 * 6000) == list(range(6000))
    assert len(questions) < 60
