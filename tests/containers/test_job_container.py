"""Steps in a job's container, on real runtimes."""

import os
import signal

import pytest

from tests.containers.pieces import ACTION, container
from tests.project import job, wait_until, write
from tests.real_parts import program

WITH_A_DRIVER = """
import sys
from roost.cli import main
from roost.worker.containers import layout
layout.has_gpu_driver = lambda: True
sys.exit(main.main())
"""


def test_an_image_with_only_sh_has_githubs_paths_env_files_and_javascript_actions(boxed):
    boxed.publish("acme/greet", ACTION)
    boxed.write("note.txt", "from the checkout\n")
    boxed.steps(
        """
        - uses: actions/checkout@v4
        - run: |
            read -r line <note.txt
            echo "line=$line; $PWD $HOME $RUNNER_TEMP ${{ runner.workspace }}"
            echo "HANDED=on" >>"$GITHUB_ENV"
            echo /opt/tools >>"$GITHUB_PATH"
            echo state >/in-the-image
            test -s /github/workflow/event.json
            echo to-stderr >/dev/stderr
        - uses: acme/greet@v1
          id: greet
          with: {who-to-greet: "it's $me"}
        - run: |
            read -r kept </in-the-image
            echo "later: $HANDED ${PATH%%:*} $kept $OWN $CI $GREETING"
          env: {GREETING: "${{ steps.greet.outputs.text }}"}
        """,
        container(boxed, "only_sh", more="env: {OWN: container, CI: own}"),
    )
    output = boxed.roost("run", "--repository", "acme/app").output
    assert "line=from the checkout; /__w/app/app /github/home /__w/_temp /__w/app" in output
    assert "to-stderr" in output
    assert "later: on /opt/tools state container own it's $me 2 in /__w/app/app" in output
    assert boxed.site.leftovers() == []
    assert not list(boxed.roost_home.rglob("containers"))


@pytest.mark.parametrize(
    ("boxed", "kind"),
    [("podman", "only_sh"), ("docker", "busybox"), ("apptainer", "busybox"), ("enroot", "only_sh")],
    indirect=["boxed"],
)
def test_a_cancelled_step_gets_sigint_and_later_steps_still_run(boxed, kind):
    boxed.steps(
        """
        - run: |
            trap 'echo interrupted; exit 1' INT
            sh -c 'while :; do read -r _ </shared/never; done' &
            echo $! >/child; : >/shared/started
            wait
        - if: always()
          timeout-minutes: 1
          run: |
            read -r child </child
            while [ -e /proc/$child ] && read -r stat </proc/$child/stat; do
              case $stat in *") Z "*) break ;; esac
            done
            echo child-is-gone
        """,
        container(boxed, kind),
    )
    os.mkfifo(boxed.shared / "never")
    process = boxed.start("run")
    wait_until((boxed.shared / "started").exists)
    assert len(boxed.site.leftovers()) == (1 if boxed.runtime in ("podman", "docker") else 0)
    boxed.roost("cancel", "last")
    process.wait(90)
    logs = boxed.roost("logs", "last").output
    assert boxed.show()["status"] == "cancelled"
    assert "interrupted" in logs
    assert "child-is-gone" in logs
    assert boxed.site.leftovers() == []


def test_daemons_last_as_long_as_the_job_and_background_steps_run_beside_others(boxed):
    boxed.steps(
        """
        - run: setsid sleep 86401 >/dev/null 2>&1 &
        - id: listener
          background: true
          run: until [ -e /tmp/sent ]; do sleep 0.1; done; touch /tmp/heard
        - run: touch /tmp/sent; until [ -e /tmp/heard ]; do sleep 0.1; done
        - wait: listener
        - run: trap '' TERM; kill 0; killall sh || true
        - run: ps | grep 'sleep 8640[1]'
        """,
        container(boxed),
    )
    boxed.run()
    assert boxed.site.processes_with("sleep 86401") == []


def test_apptainer_shows_every_gpu_so_a_job_keeps_the_hosts_numbers_and_the_driver(apptainer):
    apptainer.entry = ["-c", WITH_A_DRIVER]
    write(apptainer.folder / "bin/nvidia-smi", "#!/bin/sh\necho GPU\n").chmod(0o755)
    apptainer.env["PATH"] += f":{apptainer.folder}/bin"
    apptainer.config(f'[gpus]\ndevices = ["2"]\nleases = "{apptainer.folder}/leases"')
    apptainer.steps(
        """
        - run: echo "$(nvidia-smi) $CUDA_VISIBLE_DEVICES, $LD_LIBRARY_PATH"
          env: {LD_LIBRARY_PATH: /own}
        """,
        container(apptainer, options="--gpus all"),
    )
    assert "GPU 2, /own:/.singularity.d/libs\n" in apptainer.roost("run").output


def test_secrets_reach_steps_but_no_argument_list_or_stored_file(boxed):
    secret = f"s3cret-{os.urandom(6).hex()}"
    boxed.steps(
        """
        - env: {odd-name: "${{ secrets.TOKEN }}", plain-name: "a b", UID: "7", TWO: "a\\n'$b"}
          shell: python {0}
          run: |
            import os, time
            assert os.environ["odd-name"] == os.environ["OWN"] and len(os.environ["OWN"]) == 19
            assert [os.environ[n] for n in ("plain-name", "UID", "TWO")] == ["a b", "7", "a\\n'$b"]
            print(os.environ["OWN"])
            open("/shared/started", "w")
            while not os.path.exists("/shared/go"):
                time.sleep(0.05)
        """,
        container(boxed, "python", more='env: {OWN: "${{ secrets.TOKEN }}"}'),
    )
    process = boxed.start("run", "--secret", "TOKEN", TOKEN=secret)
    wait_until(lambda: (boxed.shared / "started").exists() or process.poll() is not None)
    assert boxed.site.processes_with(secret) == []
    (boxed.shared / "go").touch()
    assert process.wait(90) == 0, process.log.read_text()
    assert boxed.stored_files_with(secret) == []
    assert secret.encode() not in (boxed.site.folder / "store/libpod/bolt_state.db").read_bytes()


def test_git_and_artifacts_work_and_what_is_missing_is_named(boxed):
    boxed.write("a.txt", "one\n")
    boxed.steps(
        """
        - uses: actions/checkout@v4
        - run: |
            git log -1 --format='subject: %s' && git fetch -q origin main
            mkdir out; echo made >"$HOME/real"; ln -s "$HOME/real" out/link
            mkdir /tmp/logs; cp /etc/passwd /tmp/logs/users
            echo "cache: $PIP_CACHE_DIR, proxy: $https_proxy, other: $UNRELATED."
            cat "$SSL_CERT_FILE"
        - uses: actions/upload-artifact@v4
          with: {name: out, path: out}
        - uses: actions/download-artifact@v4
          with: {name: out, path: back}
        - {uses: actions/upload-artifact@v4, with: {name: logs, path: /tmp/logs}}
        - {uses: actions/download-artifact@v4, with: {name: logs, path: /tmp/back}}
        - {uses: actions/upload-artifact@v4, with: {path: /etc/passwd}, continue-on-error: true}
        - run: echo "came back $(cat back/link) $(grep bob /tmp/back/users)"
        - {run: x, shell: "ruby {0}", continue-on-error: true}
        - {run: x, working-directory: nowhere, continue-on-error: true}
        """,
        container(boxed, "python"),
    )
    certificate = write(boxed.folder / "ca.pem", "the site's CA\n")
    env = {"https_proxy": "http://127.0.0.1:9", "UNRELATED": "x", "SSL_CERT_FILE": str(certificate)}
    output = boxed.roost("run", **env).output
    assert "subject: Uncommitted changes" in output
    assert "cache: /__roost/packages/pip, proxy: http://127.0.0.1:9, other: ." in output
    assert "the site's CA" in output
    assert "came back made bob:x:1234" in output
    assert "/etc/passwd exists only inside the container" in output
    assert '"ruby" is not in the image' in output
    assert "/nowhere does not exist" in output


def test_volumes_are_remapped_and_options_that_cannot_be_honoured_are_named(boxed):
    write(boxed.folder / "site/cifar/batch", "pictures\n")
    boxed.config(f'[containers.mounts]\n"/data/scratch" = "{boxed.folder}/site"')
    options = "-v /data/scratch/cifar:/data:ro -v /absent/here:/empty -v /anonymous -v named:/named"
    options += " -e FROM_OPTION=no -e FROM_OPTION=yes"
    unknown = "" if boxed.runtime == "docker" else "--link a:b"
    boxed.steps(
        """
        - run: |
            echo "$(cat /data/batch) $FROM_OPTION $(hostname) [$(ls /empty)]"
            touch /anonymous/x /named/x /dev/shm/x
            if touch /data/x; then exit 1; fi
        """,
        container(boxed, options=f"{options} --shm-size 1g -h box {unknown}"),
    )
    output = boxed.roost("run").output
    assert "pictures yes box []" in output
    assert (f"{boxed.runtime.title()} cannot honour --link." in output) == bool(unknown)
    assert "/absent/here does not exist, so /empty is empty" in output
    assert not os.path.exists("/absent")
    assert boxed.site.leftovers() == []


def test_volumes_reach_places_in_system_folders_that_the_image_lacks(boxed):
    data = write(boxed.folder / "data/file", "x\n")
    folders = [
        "/usr/share/new/data",
        "/var/tmp/new/data",
        "/var/new",
        "/root/.cache/new",
        "/tmp/a/b",
    ]
    options = " ".join([*(f"-v {data.parent}:{f}" for f in folders), f"-v {data}:/etc/new/file"])
    files = " ".join(f"{folder}/file" for folder in (*folders, "/etc/new"))
    boxed.steps(f"- run: echo read $(cat {files})", container(boxed, "python", options))
    assert "read x x x x x x" in boxed.roost("run").output


def test_a_bad_option_fails_the_job_with_its_line(podman):
    podman.steps("- run: echo ran", container(podman, options="--shm-sise 1g"))
    output = podman.roost("run", code=1).output
    assert "ci.yml:9" in output
    assert "Docker has no option --shm-sise; did you mean --shm-size?" in output


def test_another_user_can_write_in_the_workspace_and_its_files_end_up_the_users(engine):
    engine.write("a.txt", "one\n")
    engine.steps(
        """
        - uses: actions/checkout@v4
        - run: |
            echo "user $(id -u)"; echo more >>a.txt; git status --short
            mkdir made; echo x >made/file; echo "A=b" >>"$GITHUB_ENV"
        - uses: actions/checkout@v4
        - run: mkdir -m 700 private; touch private/file; exit 3
        """,
        container(engine, "python", "--user bob"),
    )
    output = engine.roost("run", code=1).output
    assert "user 1234" in output
    assert " M a.txt" in output
    kept = list((engine.roost_home / "work").rglob("*"))
    assert any(path.name == "private" for path in kept)
    assert {path.lstat().st_uid for path in kept} == {engine.site.uid}


def test_files_that_root_gives_away_do_not_stay_behind(boxed):
    boxed.steps(
        "- run: mkdir -m 700 d /d; touch d/f /d/f; chown -R 1234 d /d",
        container(boxed),
    )
    boxed.run()
    assert list(boxed.roost_home.glob("work/*/*")) == []


def test_folders_of_the_image_can_be_renamed_and_replaced_as_dpkg_and_pip_do(boxed):
    boxed.steps(
        """
        - shell: python {0}
          run: |
            import os, shutil
            for parent in ("/etc", "/usr/local"):
                os.mkdir(f"{parent}/new.dpkg-new")
                os.rename(f"{parent}/new.dpkg-new", f"{parent}/new")
            shutil.rmtree(package := os.path.dirname(os.__file__) + "/email")
            os.mkdir(package)
            assert os.path.samefile("/shared", "/usr/local/not/yet/there")
            assert "localhost" in open("/etc/hosts").read()
            print("replaced", os.listdir(package), open("/etc/resolv.conf").read())
        """,
        container(boxed, "python", f"-v {boxed.shared}:/usr/local/not/yet/there"),
    )
    boxed.config(containers='network = "host"\noptions = "--dns 127.0.0.9"')
    output = boxed.roost("run").output
    assert "replaced []" in output
    assert "nameserver 127.0.0.9" in output


def test_a_runners_image_stands_in_for_the_machine_with_bash_and_sudo(boxed):
    image = boxed.site.image("python")
    boxed.config(f"""
        [[runner]]
        name = "boxed"
        image = "{image}"
        setup = "export FROM_SETUP=yes LD_PRELOAD_NOT=1 CUDA_HOME=/of/the/host"
        env = {{ FROM_RUNNER = "too" }}
    """)
    boxed.steps("""
        - run: |
            [[ -o posix ]] || sudo -E A=b sh -c 'touch /usr/bin/new; echo "$A $(id -u)"'
            echo "$FROM_SETUP $FROM_RUNNER [$CUDA_HOME]"
    """)
    output = boxed.roost("run").output
    assert "b 0" in output
    assert "yes too []" in output


def test_shell_opens_in_the_failed_jobs_container(boxed):
    boxed.steps("- {run: echo left >file; exit 1, env: {OWN: step}}", container(boxed))
    assert job(boxed.run(code=1))["status"] == "failure"
    done = boxed.roost("shell", "last", "-c", 'echo "$(cat file) $OWN $HOME"; exit 4', code=4)
    assert done.stdout == "left step /github/home\n"
    assert boxed.site.leftovers() == []


def test_a_job_survives_the_end_of_the_job_that_started_podmans_pause_process(podman):
    podman.config('[[runner]]\nname = "late"\nsetup = "true"')  # So only workers call Podman.
    image = podman.site.image()
    podman.workflow(f"""
        on: push
        jobs:
          first:
            runs-on: x
            container: &box {{image: "{image}", volumes: ["{podman.shared}:/shared"]}}
            steps:
              - run: until [ -e /shared/second ]; do sleep 0.1; done
          second:
            runs-on: x
            container: *box
            steps:
              - run: touch /shared/second; until [ -e /shared/third ]; do sleep 0.1; done
              - uses: docker://{image}
                with: {{args: "true"}}
          third:
            needs: first
            runs-on: x
            container: *box
            steps:
              - run: touch /shared/third
    """)
    os.kill(podman.site.pause_process(), signal.SIGKILL)
    podman.run("--parallel", "3")
    assert podman.site.leftovers() == []


def test_without_a_runtime_the_refusal_names_the_way_out(project):
    tools = project.folder / "bin"
    tools.mkdir()
    for name in ("git", "sh", "bash", "docker"):
        (tools / name).symlink_to(program(name, "docker-engine"))
    env = {"PATH": str(tools), "DOCKER_HOST": f"unix://{project.folder}/no.sock"}
    project.steps("- run: echo on-the-host", "container: ubuntu:24.04")
    output = project.roost("run", code=1, **env).output
    assert "podman: not installed" in output
    assert "--containers host" in output
    output = project.roost("run", "--containers", "host", **env).output
    assert "on-the-host" in output
    assert "this job runs on the host, without its containers" in output
