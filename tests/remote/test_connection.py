"""Logging in, and losing the connection or the far process."""

import json
import signal

import pytest

from roost.remote.greeting import PROTOCOL
from tests.project import GATE, wait_until, write
from tests.real_parts import program

WAITS = f'- run: echo begun >> "$TRACE"; {GATE}; echo ended | tee -a "$TRACE"'


def begin(laptop, *arguments, steps=WAITS):
    laptop.steps(steps)
    process = laptop.start("run", *arguments)
    wait_until(lambda: laptop.trace, explain=process.log.read_text)
    return process


def test_a_noisy_login_to_tcsh_through_a_named_remote_does_no_harm(laptop, far):
    far.login_script.write_text(
        f"LOGIN_SHELL={program('tcsh')}; seq 50000; echo Quota >&2; printf 'Welcome \\377'\n"
        "(for n in 1 2 3; do sleep 0.1; echo late; done) &"
    )
    laptop.steps("- run: sleep 0.3")
    assert laptop.run()["status"] == "success"
    far.script("home/my tools/roost", far.program.read_text())
    far.program.unlink()
    laptop.config('[remotes.lab]\nhost = "far"\nroost = "~/my tools/roost"')
    laptop.remote = "lab"
    assert len(json.loads(laptop.roost("runs", "--json").stdout)) == 1


def test_ssh_settings_for_a_jump_host_and_a_shared_connection_are_used(laptop, far):
    direct = far.ssh_config.read_text()
    settings = "ProxyJump gate\nControlMaster auto\nControlPersist 20\nControlPath"
    shared = f"Host far\n{settings} {far.folder}/master\n"
    far.ssh_config.write_text(shared + direct.replace("Host far", "Host far gate"))
    laptop.steps("- run: 'true'")
    assert laptop.run()["id"] == laptop.show()["id"]
    assert (far.folder / "sshd.log").read_text().count("Accepted publickey") == 2


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (None, "Roost is not installed on far"),
        ("echo 'roost: error: unrecognized arguments' >&2; exit 2", "too old for --remote"),
        (r"printf '\0roost-remote\0%s\n' '99 7.0'; read line", "has Roost 7.0 with protocol 99"),
    ],
)
def test_a_missing_or_incompatible_roost_gets_the_command_that_fixes_it(
    laptop, far, script, message
):
    far.program.unlink()
    if script:
        far.script("home/.local/bin/roost", script)
    complaint = laptop.roost("runs", code=2).stderr
    assert message in complaint
    assert f"{far.ssh} far '" in complaint and "pip install" in complaint


def test_bad_settings_and_failed_logins_are_explained(laptop, far):
    def complaint(**env):
        return laptop.roost("runs", code=2, **env).stderr

    assert "cannot start /no/ssh" in complaint(ROOST_SSH="/no/ssh -x")
    assert "ROOST_SSH is not a command" in complaint(ROOST_SSH="ssh 'x")
    assert "Permission denied" in complaint(ROOST_SSH=f"{far.ssh} -o PubkeyAuthentication=no")
    far.network.is_down = True
    assert "cannot connect to far" in complaint()
    laptop.config('[remotes.far]\nhots = "x"')
    assert 'roost.toml:2: there is no setting "hots"; did you mean "host"?' in complaint()
    for laptop.remote in ("-V", ""):
        assert "is no host" in complaint()


def test_dropped_connections_lose_and_repeat_no_output(laptop, far):
    laptop.steps(
        f'- name: Count\n  run: seq 100000; echo begun >> "$TRACE"; {GATE}; seq 100001 200000'
    )
    far.network.cut_after_bytes = 300_000
    process = laptop.start("run")
    wait_until(lambda: laptop.trace and far.network.connections == 2)
    far.network.is_down = True
    far.network.cut()
    laptop.release()
    wait_until(lambda: not list(far.roost_home.glob("secrets/*")))  # The run has ended.
    far.network.is_down = False
    assert process.wait(60) == 0
    notice = "roost: the connection to far was lost; reconnecting\n"
    lines = process.log.read_text().replace(notice, "").splitlines()
    numbers = [word for line in lines if (word := line.rpartition(" ")[2]).isdigit()]
    assert numbers == [str(number) for number in range(1, 200_001)]


def test_a_connection_that_drops_right_after_the_greeting_is_replaced(laptop, far):
    once = rf"[ -e greeted ] || {{ touch greeted; printf '\0roost-remote\0%s\n' '{PROTOCOL} 0'; exit; }}"
    far.login_script.write_text(once)
    assert laptop.roost("runs", "--json").stdout == "[]\n"


def test_a_connection_that_goes_silent_is_replaced(laptop, far):
    impatient = "from roost.remote import client; client._SILENT_SECONDS = 3"
    laptop.env["PYTHONPATH"] = str(write(laptop.folder / "site/sitecustomize.py", impatient).parent)
    process = begin(laptop, steps='- run: echo begun >> "$TRACE"; exec sleep 100')
    far.network.go_silent()
    process.send_signal(signal.SIGINT)  # The next connection delivers it.
    assert process.wait(60) == 130
    assert (laptop.show()["status"], far.network.connections) == ("cancelled", 3)


def test_after_too_long_it_says_how_to_pick_the_run_up(laptop, far):
    laptop.config("[remotes.far]\nreconnect-seconds = 1")
    process = begin(laptop)
    far.network.is_down = True
    far.network.cut()
    assert process.wait(60) == 129
    hint = process.log.read_text().rpartition("Follow it with: roost attach --remote far ")[2]
    far.network.is_down = False
    laptop.release()
    assert "ended" in laptop.roost("attach", hint.strip()).stdout


@pytest.mark.parametrize("victims", ["holder", "command", "both"])
def test_a_far_process_that_is_killed_is_replaced_by_attach(laptop, far, victims):
    process = begin(laptop, "--json")
    (holder,) = far.holders()
    (command,) = holder.children()
    for victim in {"holder": [holder], "command": [command], "both": [holder, command]}[victims]:
        victim.kill()
    wait_until(lambda: "following the run again" in process.log.read_text())
    laptop.release()
    assert process.wait(60) == 0
    assert '"status": "success"' in process.log.read_text()
    assert laptop.trace == ["begun", "ended"]


def test_a_hang_up_leaves_the_run_going(laptop, far):
    process = begin(laptop)
    process.send_signal(signal.SIGHUP)
    assert process.wait(60) == 129
    wait_until(lambda: not far.holders())
    laptop.release()
    assert json.loads(laptop.roost("attach", "--json").stdout)["status"] == "success"
