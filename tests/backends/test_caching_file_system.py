"""Jobs on a real Slurm, where the login node or the compute nodes see files through a cache."""

import shlex
import subprocess
import sys

import psutil
import pytest

from tests.backends.login_node import leave_alone, listed_status, wait_for_end
from tests.backends.steps import ON_SLURM, TWO_JOBS, started
from tests.caching import EVERYTHING, LOOKUPS, behind_cache, caching_host
from tests.project import GATE, job, wait_until, write
from tests.server.served import Served


@pytest.fixture
def cached_nodes(site):
    """Puts the compute nodes behind a cache of their own. Yields how to run a program there."""
    with caching_host(site.roost_home, EVERYTHING) as enter:
        script = f'#!/bin/sh\nexec {shlex.join([*enter, sys.executable])} "$@"\n'
        write(site.folder / "python", script).chmod(0o755)
        site.config(f'[slurm]\npython = "{site.folder}/python"')
        yield enter
        site.close()


@pytest.mark.parametrize("kept", [LOOKUPS, EVERYTHING], ids=["lookups", "everything"])
def test_a_job_is_followed_and_ends_whole_though_every_reader_looked_too_early(site, kept):
    site.steps(
        f"""
        - run: echo began >> "$TRACE"; {GATE}; echo first; rm "$TRACE.go"; {GATE}; echo second
        - id: s
          run: echo v=7 >> $GITHUB_OUTPUT; echo "the summary" >> $GITHUB_STEP_SUMMARY; touch file
        - {{uses: actions/upload-artifact@v4, with: {{name: kept, path: file}}}}
        - run: echo "assertion $((40 + 2)) failed"; exit 3
        """,
        job="outputs: {v: '${{ steps.s.outputs.v }}'}",
    )
    with behind_cache(site, kept):
        process = site.start("run", *ON_SLURM)
        wait_until(lambda: site.trace)
        follower = site.start("logs", "-f")
        wait_until(lambda: "▶" in follower.log.read_text())
        site.roost("artifacts", code=None)
        site.roost("shell", "-c", "true", code=2)
        site.release()
        wait_until(lambda: all("[a] first\n" in p.log.read_text() for p in (process, follower)))
        wait_until(lambda: not site.trace_file.with_suffix(".go").exists())
        site.release()
        assert (process.wait(80), follower.wait(80)) == (1, 0)
        for text in (process.log.read_text(), follower.log.read_text()):
            assert "[a] second\n" in text and "[a] assertion 42 failed\n" in text
        assert "roost shell" in process.log.read_text()
        found = job(site.show())
        assert [step["status"] for step in found["steps"]] == [*["success"] * 3, "failure"]
        assert found["outputs"] == {"v": "7"} and found["reason"].endswith('" failed')
        assert found["usage"]
        assert "the summary" in site.roost("show").output
        assert "kept" in site.roost("artifacts").output


def test_a_worker_that_cannot_start_is_quoted(site):
    site.config('[slurm]\npython = "/no/python"')
    site.steps("- run: ':'")
    with behind_cache(site, EVERYTHING):
        assert "/no/python: not found" in job(site.run(*ON_SLURM, code=1))["reason"]


def test_a_keeper_that_was_killed_is_reported_without_the_wait_for_late_files(site):
    site.steps(f'- run: echo $$ >> "$TRACE"; {GATE}')
    with behind_cache(site, LOOKUPS):
        process = site.start("run", *ON_SLURM)
        worker, keeper = psutil.Process(int(wait_until(lambda: site.trace)[0])).parents()[:2]
        worker.suspend()
        keeper.kill()
        worker.kill()
        site.release()
        assert process.wait(80) == 1
        assert job(site.show())["reason"] == "its worker was killed"


@pytest.mark.parametrize("shown", [b"", b"\0"], ids=["old size", "new size"])
def test_a_failed_job_whose_events_are_late_keeps_its_own_reason(site, shown):
    site.steps(f"- {{name: Test, run: 'echo $SLURM_JOB_ID >> \"$TRACE\"; {GATE}; exit 3'}}")
    process = site.start("run", *ON_SLURM)
    ask = ["squeue", "-h", "--states=all", "-o%T", "-j", wait_until(lambda: site.trace)[0]]
    (events,) = site.roost_home.glob("runs/*/jobs/*/1/events.jsonl")
    early, real = events.read_bytes(), site.folder / "events"
    real.hardlink_to(events)  # The keeper goes on writing to this one.
    write(site.folder / "early", early.decode()).replace(events)
    site.release()
    wait_until(lambda: b"FAILED" in subprocess.check_output(ask))
    events.write_bytes(early + shown * (real.stat().st_size - len(early)))
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(7)  # longer than the wait for a killed worker's last words
    real.replace(events)
    assert process.wait(80) == 1
    assert job(site.show())["reason"] == '"Test" failed'


def test_a_node_finds_what_it_has_missed_before(site, cached_nodes):
    """A second attempt's secrets have the name that the first one's keeper removed."""
    site.workflow(f"""
        on: push
        jobs:
          a:
            runs-on: linux
            steps:
              - run: |
                  [ ! -e "$ROOST_CHECKPOINT_DIR/saved" ] || exit 0
                  echo "$$ $ROOST_CHECKPOINT_DIR" >> "$TRACE"; {GATE}
              - run: echo "${{{{ secrets.S == 'hush-hush' }}}}" >> "$TRACE"
    """)
    process = site.start("run", *ON_SLURM, "--secret", "S=hush-hush")
    step, _, checkpoints = wait_until(lambda: site.trace)[0].partition(" ")
    write(site.folder / checkpoints / "saved", "")
    psutil.Process(int(step)).parents()[1].terminate()
    psutil.Process(int(step)).terminate()
    assert process.wait(80) == 0
    assert site.trace[1:] == ["true"] and job(site.show())["attempts"] == 2


def test_a_node_gets_the_artifact_and_cache_that_it_looked_for_too_early(site, cached_nodes):
    """The node keeps a file's size only if it is not among the first listed, and is read twice."""
    site.config(
        (site.folder / "roost.toml").read_text()
        + '\n[[runner]]\nname = "here"\nlabels = ["here"]'
        + '\n[[runner]]\nname = "there"\nlabels = ["there"]\nbackend = "slurm"'
    )
    restore = "{uses: actions/cache/restore@v4, with: {key: k, path: c}}"
    download = "uses: actions/download-artifact@v4, with: {name: x}"
    site.workflow(f"""
        on: push
        jobs:
          early:
            runs-on: there
            steps: [{restore}, {{{download}, continue-on-error: true}}]
          make:
            runs-on: here
            needs: early
            steps:
              - run: echo cache > c; mkdir x; echo artifact | tee $(seq -f x/%g 100)
              - {{uses: actions/cache/save@v4, with: {{key: k, path: c}}}}
              - {{uses: actions/upload-artifact@v4, with: {{name: x, path: x}}}}
          late:
            runs-on: there
            needs: make
            steps: [{restore}, {{{download}}}, {{{download}}}, run: cat c 1 >> "$TRACE"]
          remake:
            runs-on: here
            needs: late
            steps:
              - run: mkdir x; echo a longer artifact | tee $(seq -f x/%g 100)
              - {{uses: actions/upload-artifact@v4, with: {{name: x, path: x, overwrite: true}}}}
          later:
            runs-on: there
            needs: remake
            steps: [{{{download}}}, run: sort -u * >> "$TRACE"]
    """)
    site.run()
    assert site.trace == ["cache", "artifact", "a longer artifact"]


def test_a_stop_request_reaches_a_node_that_no_signal_does(site, cached_nodes):
    write(site.folder / "bin" / "scancel", "#!/bin/sh\n").chmod(0o755)
    site.steps('- run: sleep 2; echo began >> "$TRACE"; exec sleep 600')  # The keeper looks twice.
    process = site.start("run", *ON_SLURM, PATH=f"{site.folder}/bin:{site.env['PATH']}")
    wait_until(lambda: site.trace)
    with behind_cache(site, LOOKUPS):  # from another login node
        site.roost("cancel")
    assert process.wait(80) == 1 and job(site.show())["status"] == "cancelled"


def test_a_coordinator_behind_the_cache_hears_a_cancel_from_another_host(site):
    site.steps('- run: echo began >> "$TRACE"; exec sleep 600')
    with behind_cache(site, LOOKUPS):
        process = site.start("run", *ON_SLURM)
        wait_until(lambda: site.trace)
        site.launcher = []
        site.roost("cancel")
        assert process.wait(80) == 1


def test_a_node_checks_out_the_files_that_it_looked_for_too_early(site, cached_nodes):
    """Git looks for an object before it stores one, here the content that the user writes next."""
    site.steps("""
        - uses: actions/checkout@v4
        - run: cat file >> "$TRACE"; echo formatted > file; git add file
    """)
    site.write("file", "untidy\n")
    site.commit()
    site.run(*ON_SLURM)
    site.write("file", "formatted\n")
    site.run(*ON_SLURM)
    assert site.trace == ["untidy", "formatted"]


def test_the_dashboard_shows_what_it_looked_for_too_early(site):
    upload = "{uses: actions/upload-artifact@v4, with: {name: x, path: x, overwrite: true}}"
    site.steps(f"""
        - run: echo short > x
        - {upload}
        - run: echo first; echo began >> "$TRACE"; {GATE}; echo $((1 + 1))nd
        - run: echo much longer > x; echo "the summary" >> $GITHUB_STEP_SUMMARY
        - {upload}
    """)
    with behind_cache(site, EVERYTHING), Served(site) as served:
        run_id = site.run(*ON_SLURM, "--detach")["id"]
        run = f"/api/runs/{run_id}"
        wait_until(lambda: site.trace)
        (artifact,) = served.get(f"{run}/artifacts")
        download = f"{run}/artifacts/{artifact['id']}/files/x"
        paths = [download, f"{run}/log/text?job=ci/a", f"/runs/{run_id}"]
        file, log, page = (served.client.get(path).text for path in paths)
        assert file == "short\n" and "2nd" not in log
        site.release()
        assert served.ended(run_id)["status"] == "success"
        file, log, page = (served.client.get(path).text for path in paths)
        assert file == "much longer\n" and "first\n2nd\n" in log and "the summary" in page


def test_a_run_goes_on_from_nodes_that_are_behind_a_cache(site, cached_nodes):
    site.workflow(TWO_JOBS + "      c: {runs-on: linux, needs: b, steps: [run: echo c >> $TRACE]}")
    leave_alone(site, *ON_SLURM)
    started(site)
    site.release()
    wait_for_end(site, seconds=60)
    assert site.trace[1:] == ["tidied", "b", "c"] and listed_status(site) == "success"
