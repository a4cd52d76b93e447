"""What happened while the server could not hear of it."""

from tests.ci.serving import ended_runs, runs, workflow
from tests.project import wait_until


def restart_and_look(site):
    """Returns once the server has looked at the forge, and dealt with what it found."""
    site.stop()
    [look] = site.project.roost_home.glob("serve/*/*/polled")
    before = look.read_bytes()
    site.restart()
    wait_until(lambda: look.read_bytes() != before)
    site.settle()


def start_and_look(site):
    site.start()
    wait_until(lambda: list(site.project.roost_home.glob("serve/*/*/polled")))


def test_lost_webhooks_are_made_up_for_and_nothing_runs_twice(site, project, github):
    project.workflow(workflow({"push": {"branches": ["main"]}, "pull_request": None}))
    start_and_look(site)
    heard = [site.push(), site.push_pull(1), site.push_pull(1)]
    site.settle()
    site.stop()
    pull = site.change_pull(2)
    pushed = project.commit()
    github.push(project.root, "refs/heads/main")
    restart_and_look(site)
    lost = [pushed, pull["head"]["sha"]]
    assert [run.record.snapshot.head for run in runs(project)] == heard + lost

    late = [
        site.webhook("push", ref="refs/heads/main", before=heard[0], after=pushed),
        site.webhook("pull_request", action="opened", number=2, pull_request=pull),
    ]
    for delivery in late * 2:
        assert site.service.receive_webhook("hub", *delivery) == (200, "stored before")
    site.send_pull("reopened", pull)
    assert ended_runs(project, 6)[-1].record.event.read("action") == "reopened"


def test_a_kind_of_event_that_the_webhook_never_sends_is_not_made_up_for(site, project):
    project.workflow(workflow(["push", "pull_request"]))
    start_and_look(site)
    site.push_pull()  # Its branch is pushed, with no webhook.
    restart_and_look(site)
    assert [run.record.event.name for run in runs(project)] == ["pull_request"]


def test_a_rerun_from_the_command_line_is_reported(site, project, github):
    fault = project.folder / "fault"
    project.workflow(workflow("push", f"test ! -e '{fault}'"))
    site.start()
    sha = site.push()
    site.settle()

    def wait_for(state):
        wait_until(lambda: set(github.states(sha).values()) == {state})

    fault.touch()
    project.roost("rerun", "last", code=1)
    wait_for("failure")
    site.stop()
    fault.unlink()
    project.roost("rerun", "last")
    site.restart()
    wait_for("success")
