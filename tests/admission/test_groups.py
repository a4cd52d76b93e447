from tests.project import job, wait_until

WORKFLOW = """
    on: push
    concurrency: {group: deploy, cancel-in-progress: %s, queue: %s}
    jobs:
      a:
        runs-on: ubuntu-latest
        steps:
          - shell: perl {0}
            run: |
              open(F, ">>", $ENV{TRACE}); print F "${{ vars.N }}\\n"; close(F);
              select(undef, undef, undef, 0.05) until -e "$ENV{TRACE}.go";
"""


def queue_up(project, count):
    """Starts runs one by one, each once the one before it has joined the group."""
    ids = [project.run("--detach", "--var", "N=0")["id"]]
    wait_until(lambda: project.trace)
    for number in range(1, count):
        ids.append(project.run("--detach", "--var", f"N={number}")["id"])
        wait_until(lambda: list(project.roost_home.glob(f"groups/*/*{ids[-1]}*")))
    return ids


def finish(project, ids):
    project.trace_file.with_suffix(".go").touch()
    for run in ids:
        project.roost("attach", run, code=None)
    return [project.show(run)["status"] for run in ids]


def test_only_the_newest_run_keeps_waiting(project):
    project.workflow(WORKFLOW % ("false", "single"))
    ids = queue_up(project, 3)
    wait_until(lambda: f"run {ids[0]} holds" in job(project.show())["reason"])
    assert finish(project, ids) == ["success", "cancelled", "success"]
    assert project.trace == ["0", "2"]


def test_queue_max_keeps_every_run_in_order(project):
    project.workflow(WORKFLOW % ("false", "max"))
    assert finish(project, queue_up(project, 3)) == ["success"] * 3
    assert project.trace == ["0", "1", "2"]


def test_cancel_in_progress_stops_the_holder(project):
    project.workflow(WORKFLOW % ("true", "single"))
    ids = queue_up(project, 2)
    wait_until(lambda: project.trace == ["0", "1"])
    assert finish(project, ids) == ["cancelled", "success"]
    assert f"run {ids[1]} took its place" in job(project.show(ids[0]))["reason"]
