import random

import pytest

from roost.server.readers import run_row
from roost.server.readers.run_list import RunList
from roost.server.readers.run_search import RunFilter
from roost.store import history as past
from tests.server.copies import Copies


@pytest.fixture
def copies(history, tmp_path):
    return Copies(tmp_path, history.project.roost_home / "runs" / history.ci)


@pytest.fixture
def looks(monkeypatch):
    """The names of the folders that are opened."""
    names = []

    def watch(module, name):
        real = getattr(module, name)

        def watched(folder):
            names.append(getattr(folder, "path", folder).name)
            return real(folder)

        monkeypatch.setattr(module, name, watched)

    watch(run_row, "summarise")
    watch(past, "summarise")
    return names


def ids(runs, limit=500, before="", **wanted):
    return [run.id for run in runs.page(RunFilter(**wanted), before, limit).runs]


def ids_with(home, status):
    return [run.id for run in past.summaries_with(home, status)]


def test_a_page_reads_only_its_own_runs_and_only_once(copies, looks):
    for run_id in "abcd":
        copies.add(run_id)
    runs = RunList(copies.home)
    assert ids(runs, 1) == ids(runs, 1) == ["d"]
    assert looks == ["d", "c"]  # One more tells if a page follows.
    copies.add("f")
    copies.add("e")
    assert ids(runs, 1) == ["f"]
    assert looks[2:] == ["f", "e"]


def test_a_later_search_opens_no_run_that_an_earlier_one_has_read(copies, looks):
    for run_id, status in zip("abc", ("failure", "success", "success"), strict=True):
        copies.add(run_id, status)
    for _ in range(2):
        looks.clear()
        assert ids(RunList(copies.home), status="failure") == ["a"]
        assert ids_with(copies.home, "failure") == ["a"]
    assert looks == ["a"]


@pytest.mark.parametrize("damage", [b"", b'["a","succ', b"\0\xff\n[]\n{}\n", None])
def test_a_damaged_or_deleted_catalogue_changes_no_answer(copies, damage):
    for run_id in "abc":
        copies.add(run_id, "failure")
        for file in copies.home.root.glob("catalogues/*"):
            file.unlink() if damage is None else file.write_bytes(damage)
        expected = copies.home.run_ids()
        assert ids(RunList(copies.home), status="failure") == expected
        assert ids_with(copies.home, "failure") == expected


def test_a_commit_is_found_by_its_start(copies):
    copies.add("a")
    sha, runs = copies.home.run("a").read_record().event.sha, RunList(copies.home)
    for _ in ("from its folder", "from memory"):
        assert ids(runs, q=sha[:7].upper()) == ids(runs, q=sha) == ["a"]
        assert ids(runs, q=sha[:7] + "x") == []


def test_a_search_finds_what_names_a_run_and_nothing_by_chance(copies):
    push, pull = "20261212-121212-ab12cd", "20261212-130000-fade00"
    author = {"name": "Zoë Straße", "username": "zoe", "email": "zs@example.org"}
    commit = {"message": "Take number 12\n\nunseen", "author": author}
    copies.add(push, sha="12" * 20, repository="lab/vision", payload={"head_commit": commit})
    about = {"title": "Number 120: take (c++)", "number": 71, "user": {"login": "grace"}}
    payload = {"pull_request": about | {"head": {"ref": "topic", "sha": "5e" * 20}}}
    rerun = {"actor": "linus", "triggering_actor": "ken"}
    copies.add(pull, sha="77" * 20, repository="lab/speech", payload=payload, **rerun)
    searches = {
        push: ["number 12", "12", push, push[:15], "AB12CD", "1212", "lab/vis", '"take number"'],
        pull: ["120", "#71", "71", "5e5e5e5", "7777", "(c++", "SPEECH grace", "linus", "ken"],
        None: ["2026", "fade", "#7", "#12", "20", "unseen", "example", "grace vision"],
    }
    searches[push] += ["ZOË STRASSE", "zoe", "@zoe", "zs@example.org"]
    for _ in ("from their folders", "from the catalogue"):
        runs = RunList(copies.home)
        for run_id, queries in searches.items():
            for query in queries:
                assert ids(runs, q=query) == ([run_id] if run_id else []), query


def test_the_menus_offer_only_what_the_reader_may_see_and_read_each_run_once(copies, looks):
    copies.add("a", "interrupted", "open", "/public", repository="lab/open")
    copies.add("b", "success", "secret", "/private", repository="lab/open", name="release")
    runs = RunList(copies.home)
    assert runs.choices()["branch"] == ["open", "secret"]
    seen = runs.seen_by(lambda directory: directory == "/public").choices()
    assert (seen["branch"], seen["event"], seen["repository"]) == (["open"], ["push"], ["lab/open"])
    assert looks == ["b", "a"]


def test_pruned_runs_leave_the_catalogue(copies):
    for run_id in "ab":
        copies.add(run_id)
    assert ids_with(copies.home, "success") == ["b", "a"]
    copies.remove("a")
    assert ids_with(copies.home, "success") == ["b"]
    assert (copies.home.root / "catalogues/statuses.jsonl").read_text() == '["b","success"]\n'


def test_searches_agree_with_the_folders_through_any_changes(copies):
    chance, stored, runs = random.Random(1), {}, RunList(copies.home)
    statuses, branches = ("success", "failure", "interrupted"), ("main", "Fast", "faster")
    for run_id in chance.sample([f"run-{number:03}" for number in range(150)], 150):
        stored[run_id] = chance.choice(statuses), chance.choice(branches)
        copies.add(run_id, *stored[run_id])
        other = chance.choice(list(stored))
        if chance.random() < 0.3:
            copies.remove(other)
            del stored[other]
        elif stored[other][0] == "interrupted":
            copies.end(other, "failure")
            stored[other] = "failure", stored[other][1]
        if chance.random() < 0.5:
            continue
        runs = RunList(copies.home) if chance.random() < 0.1 else runs
        status, branch = chance.choice(("", *statuses)), chance.choice(("", *branches))
        q, before = chance.choice(("", "FAST", "aster f", other)), chance.choice(("", other))
        expected = [
            name
            for name, (its_status, its_branch) in sorted(stored.items(), reverse=True)
            if status in ("", its_status) and branch in ("", its_branch) and name < (before or "z")
            if q == name or all(word in its_branch.lower() for word in q.lower().split())
        ]
        assert ids(runs, 9, before, status=status, branch=branch, q=q) == expected[:9]
        unfinished = sorted(name for name in stored if stored[name][0] == "interrupted")
        assert [run.id for run in runs.unfinished()] == unfinished
        assert ids_with(copies.home, "interrupted") == unfinished[::-1]
        assert set(runs.choices()["branch"]) == {its_branch for _, its_branch in stored.values()}
