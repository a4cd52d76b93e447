from roost.server.job_names import job_names
from roost.store.journal import JobListed
from roost.store.view import JobView


def job(key, name, matrix=None, children=()):
    view = JobView(JobListed(key, key.partition(".")[0], name, "ci.yml", 1, matrix=matrix))
    view.children += children
    return view


def names_of(*legs):
    return list(job_names(job("a", "a", children=legs)).values())


def test_legs_of_one_name_get_the_values_in_which_they_differ():
    legs = [
        job(f"a.{n}", f"Test {os}", {"os": os, "with": {"cuda": 12, "python": python}})
        for n, (os, python) in enumerate([("linux", "3.11"), ("linux", "3.12"), ("mac", "3.11")])
    ]
    assert list(map(str, names_of(*legs))) == ["Test linux (3.11)", "Test linux (3.12)", "Test mac"]


def test_called_jobs_are_told_apart_by_their_callers_matrix():
    legs = [job(f"a.{n}", "a", {"n": n}, [job(f"a.{n}/b", "a / b")]) for n in (1, 2)]
    assert list(map(str, names_of(*legs))) == ["a / b (1)", "a / b (2)"]


def test_legs_that_differ_in_nothing_get_their_keys():
    legs = [job(f"a.{n}", "a (1)", {"n": 1}) for n in (0, 1)]
    assert list(map(str, names_of(*legs))) == ["a (1) (a.0)", "a (1) (a.1)"]


def test_the_words_in_which_long_names_differ_stand_out():
    legs = [job(f"a.{n}", f"integration (py3.{n}, ubuntu-22.04, cu{n})") for n in (1, 2)]
    assert [text for text, stands_out in names_of(*legs)[0].pieces if stands_out] == [
        "py3.1",
        "cu1",
    ]
