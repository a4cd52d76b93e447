"""Commands with --remote do there what they do here."""

import json
import os
import shlex
import subprocess
import termios

import pytest

from roost.errors import RoostError
from roost.remote.dialogue import Dialogue, TakeFolder
from roost.remote.downloads import receive_folder
from tests.project import job, statuses, wait_until, write


def test_a_run_has_the_far_settings_and_the_usual_json_and_exit_codes(laptop, far):
    far.config('[vars]\nPLACE = "there"')
    laptop.config('[vars]\nPLACE = "here"')
    laptop.steps("""
        - run: echo "${{ vars.PLACE }} ${{ github.event.note }} $ODD" >> "$TRACE"
        - run: echo it broke; exit $CODE
        """)
    payload = write(laptop.folder / "payload.json", '{"note": "noted"}')
    odd = "$(echo no) 'é\" !x"
    run = laptop.run("--payload", payload, "--env", f"ODD={odd}", "--env", "CODE=0")
    assert (statuses(run), laptop.trace) == ({"a": "success"}, [f"there noted {odd}"])
    assert far.network.connections == 1
    assert os.listdir(laptop.roost_home / "runs") == []
    assert laptop.show() == run

    failed = laptop.roost("run", laptop.root / ".github/workflows/ci.yml", "--env=CODE=3", code=1)
    assert "it broke" in failed.stdout
    assert "add --remote far to the roost commands above" in failed.stderr
    listed = json.loads(laptop.roost("runs", "--json").stdout)
    assert sorted(each["status"] for each in listed) == ["failure", "success"]
    assert "it broke" in laptop.roost("logs", run["id"]).stdout
    assert 'there is no run "nope"' in laptop.roost("show", "nope", code=2).stderr
    wait_until(lambda: not far.processes(), 10)


def test_plan_and_doctor_speak_of_the_far_side(laptop, far):
    far.config('[[runner]]\nname = "big"\nlabels = ["special"]')
    laptop.steps("- run: ':'", job="runs-on: special")
    plan = json.loads(laptop.roost("plan", "--json", "-s", "NOT_SET").stdout)
    assert job(plan)["runner"] == "big"
    assert str(far.env["ROOST_CONFIG"]) in laptop.roost("doctor", code=None).stdout


def test_a_terminal_shows_the_live_tree_and_ctrl_c_cancels_and_then_kills(laptop, far):
    laptop.steps("""
        - name: First
          run: echo waiting; exec sleep 100
        - name: Tidy
          if: always()
          run: echo tidying >> "$TRACE"; exec sleep 100
        """)
    terminal = laptop.start_at_terminal("run")
    terminal.expect("└ First")
    terminal.expect("      waiting")
    terminal.type("\x03")
    terminal.expect("Ctrl-C again to kill")
    wait_until(lambda: laptop.trace == ["tidying"])
    terminal.type("\x03")
    assert terminal.wait() == 130
    assert "\r\r\n" not in terminal.shown
    assert far.network.connections == 1
    assert laptop.show()["status"] == "cancelled"


def test_a_shell_takes_keys_sizes_and_piped_input(laptop):
    laptop.steps("- run: echo left > note; exit 1")
    laptop.run(code=1)
    terminal = laptop.start_at_terminal("shell")
    terminal.type("stty size; cat note\r")
    terminal.expect("30 100\r\nleft")
    termios.tcsetwinsize(terminal.fd, (40, 90))
    terminal.type("until [ \"$(stty size)\" = '40 90' ]; do sleep 0.1; done; exit 7\r")
    assert terminal.wait() == 7
    assert termios.tcgetattr(terminal.fd)[3] & termios.ICANON

    content = os.urandom(5_000_000)
    argv = laptop._argv(["shell", "-c", "cat"])
    piped = subprocess.run(argv, env=laptop.env, input=content, capture_output=True, timeout=60)
    assert piped.stdout == content


def test_a_run_goes_on_when_its_reader_leaves(laptop):
    laptop.steps('- run: seq 400000; echo done >> "$TRACE"')
    command = f"set -o pipefail; {shlex.join(laptop._argv(['run']))} | head -1"
    subprocess.run(["bash", "-c", command], cwd=laptop.root, env=laptop.env, check=True, timeout=60)
    assert laptop.trace == ["done"]


def test_artifacts_come_back(laptop, far):
    laptop.steps("""
        - run: mkdir -p 'out/a é'; seq 500000 > 'out/a é/numbers'; touch out/empty
        - uses: actions/upload-artifact@v4
          with: {name: results, path: out}
        """)
    laptop.run()
    far.network.cut_after_bytes = 1_000_000
    (row,) = json.loads(laptop.roost("artifacts", "-o", "got", "--json").stdout)
    assert (row["path"], row["files"], far.network.connections) == ("got/results", 2, 3)
    numbers = (laptop.root / "got/results/a é/numbers").read_text()
    assert numbers.split() == [str(number) for number in range(1, 500_001)]
    assert (laptop.root / "got/results/empty").read_text() == ""
    assert "exists already" in laptop.roost("artifacts", "-o", "got", code=2).stderr


@pytest.mark.parametrize(
    ("folder", "file"),
    [("../x", "f"), ("{tmp}/x", "f"), ("link/x", "f"), ("x", "../../f"), ("x", "{tmp}/f")],
)
def test_no_file_lands_outside_the_output_folder(tmp_path, folder, file):
    (output := tmp_path / "output").mkdir()
    (output / "link").symlink_to(tmp_path)
    folder, file = (text.format(tmp=tmp_path).encode() for text in (folder, file))
    dialogue = Dialogue(*os.pipe())
    for message in ([file, False, 0o644, 0], b"content", b"", None):
        dialogue.say(message)
    with pytest.raises(RoostError, match="leads out of its folder"):
        receive_folder(output, TakeFolder(folder), dialogue)
    dialogue.close()
    assert (os.listdir(tmp_path), os.listdir(output)) == (["output"], ["link"])
