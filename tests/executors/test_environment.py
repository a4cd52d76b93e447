"""What steps get of the user's variables, the login profile, modules and `setup`."""

import json
import os
import subprocess

import pytest

from roost.executors.host import login_shell
from tests.project import ROOST, job, write
from tests.real_parts import missing, program

LMOD = "/usr/share/lmod/lmod/init/bash"
DUMP = '- run: env -0 > "$TRACE.env"'


def runner(project, backend, setup="", more=""):
    project.config(
        f"[[runner]]\nname = 'box'\nbackend = '{backend}'\nsetup = {json.dumps(setup)}\n{more}"
    )


def dumped(project):
    listing = project.trace_file.with_suffix(".env").read_text()
    return dict(entry.split("=", 1) for entry in listing.split("\0") if entry)


def only(env, names):
    return [env.get(name) for name in names.split()]


@pytest.fixture(params=["Lmod", "Tcl"])
def site(request, project):
    """A project whose profile loads the module `base`. Each module has a program of its name."""
    if request.param == "Tcl":
        command = program("modulecmd.tcl", "environment-modules")
        start = f'unset BASH_ENV ${{!LMOD_*}}; eval "$({command} bash autoinit)"'
    else:
        start = f". {LMOD}" if os.path.exists(LMOD) else missing("Lmod is not installed")
    for name, version in (("base", 1), ("cc", 1), ("cc", 2), ("mpi", 1), ("late", 1)):
        prefix = project.folder / "opt" / f"{name}-{version}"
        write(prefix / f"bin/{name}-tool", f"#!/bin/sh\necho {name}{version}").chmod(0o755)
        text = f"""
            #%Module
            setenv {name.upper()}_VERSION {version}
            prepend-path PATH {prefix}/bin
            prepend-path LD_LIBRARY_PATH {prefix}/lib
        """
        write(project.folder / f"modules/{name}/{version}", text)
    profile = f"""
        {start}
        export CLOUD_TOKEN=hunter2
        module use {project.folder}/modules
        module load base
    """
    write(project.home / ".bash_profile", profile)
    project.env.pop("LD_LIBRARY_PATH", None)
    return project


def append(path, text):
    path.write_text(f"{path.read_text()}\n{text}\n")


def run_after_login(project, commands):
    """Starts Roost from a login shell, as a user does."""
    script = f'{commands}; exec "$@"'
    argv = ["bash", "-lc", script, "-", *ROOST, "run", f"--env=TRACE={project.trace_file}"]
    done = subprocess.run(argv, cwd=project.root, env=project.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_steps_get_what_setup_exports_changes_and_unsets(project, backend):
    profile = """
        export SAME=1 DECLARED=1 CHANGED=1 BY_NAME=1 CLOUD_TOKEN=hunter2 WANDB_KEY=asked
        export PIP_INDEX_URL=https://me:hunter2@example.com
        echo Welcome; read answer; set -ux; SHELL=/bin/false exec false
    """
    write(project.home / ".bash_profile", profile)
    setup = """
        export SAME=1 BY_NAME
        declare -x DECLARED=1
        CHANGED=2
        words='a  *'; export SPACED=$words LINES=$'one\\n\\ntwo' EMPTY=
        PRIVATE=1
        unset https_proxy
        exit 0
    """
    runner(project, backend, setup, "[host]\npass-env = ['WANDB_*']")
    project.steps(DUMP)
    project.env.pop("PIP_INDEX_URL", None)
    project.run(https_proxy="http://127.0.0.1:9", no_proxy="here", OWN_TOKEN="hunter2")
    env = dumped(project)
    assert only(env, "SAME BY_NAME DECLARED CHANGED") == ["1", "1", "1", "2"]
    assert only(env, "SPACED LINES EMPTY") == ["a  *", "one\n\ntwo", ""]
    assert only(env, "no_proxy WANDB_KEY") == ["here", "asked"]
    assert only(env, "https_proxy PRIVATE CLOUD_TOKEN OWN_TOKEN PIP_INDEX_URL") == [None] * 5
    assert not [name for name in env if "_roost_" in name]
    assert project.stored_files_with("hunter2") == []


def test_a_failing_setup_is_the_sites_failure(project, backend):
    runner(project, backend, "echo no licence >&2\nno-such-program\necho unreached")
    project.steps('- run: echo ran >> "$TRACE"')
    output = project.roost("run", code=1).output
    assert "no licence" in output
    assert "line 2: no-such-program" in output
    assert 'the setup of the runner "box" exited with 127' in output
    assert "unreached" not in output
    assert job(project.show())["failure_kind"] == "infrastructure"
    assert project.trace == []


def test_a_mistyped_export_in_setup_is_explained(tmp_path):
    said = []
    with pytest.raises(login_shell.SetupError):
        login_shell.log_in({"HOME": str(tmp_path)}, {}, "export A = 1", said.append)
    assert "not a valid identifier" in said[-1]


def test_steps_get_default_modules_and_setups_and_can_load_more(site, backend):
    runner(site, backend, "module load cc/1")
    step = {"run": 'module load mpi; mpi-tool >> "$TRACE"', "shell": "bash"}
    site.write("load/action.yml", json.dumps({"runs": {"using": "composite", "steps": [step]}}))
    site.steps(f"""
        - uses: actions/checkout@v4
        {DUMP}
        - run: module load late; module swap cc/1 cc/2; echo $(base-tool; cc-tool; late-tool) >> "$TRACE"
        - run: ml late; module unload cc; echo $(late-tool) "[$CC_VERSION]" >> "$TRACE"
          shell: sh
        - run: module load late; late-tool >> "$TRACE"
          shell: sh -eu {{0}}
        - uses: ./load
    """)
    site.run()
    env = dumped(site)
    assert only(env, "BASE_VERSION CC_VERSION LATE_VERSION CLOUD_TOKEN") == ["1", "1", None, None]
    assert env["LD_LIBRARY_PATH"] == f"{site.folder}/opt/cc-1/lib:{site.folder}/opt/base-1/lib"
    assert site.trace == ["base1 cc2 late1", "late1 []", "late1", "mpi1"]


def test_a_node_has_its_default_modules_without_a_setup(slurm, site):
    runner(site, "slurm")
    site.steps('- run: module load cc; echo $BASE_VERSION $(cc-tool) "[$CLOUD_TOKEN]" >> "$TRACE"')
    site.run()
    assert site.trace == ["1 cc2 []"]


def test_the_modules_that_the_user_loaded_reach_the_steps(site, backend):
    runner(site, backend)
    site.steps(f"""
        {DUMP}
        - run: cc-tool >> "$TRACE"; module unload cc; command -v cc-tool >> "$TRACE" || true
    """)
    run_after_login(site, "module load cc/1")
    env = dumped(site)
    assert only(env, "BASE_VERSION CC_VERSION CLOUD_TOKEN") == ["1", "1", None]
    assert env["LD_LIBRARY_PATH"] == f"{site.folder}/opt/cc-1/lib:{site.folder}/opt/base-1/lib"
    assert site.trace == ["cc1"]


def test_setup_can_purge_the_users_and_the_sites_modules(site, backend):
    runner(site, backend, "module purge\nmodule load cc/2")
    site.steps(DUMP)
    run_after_login(site, "module load cc/1 mpi")
    env = dumped(site)
    assert only(env, "BASE_VERSION MPI_VERSION CC_VERSION") == [None, None, "2"]
    assert env["LD_LIBRARY_PATH"] == f"{site.folder}/opt/cc-2/lib"
    assert [one for one in env["PATH"].split(":") if f"{site.folder}/opt" in one] == [
        f"{site.folder}/opt/cc-2/bin"
    ]


def test_the_users_settings_outweigh_default_modules_and_the_profile(slurm, site):
    folder = site.folder
    settings = "setenv NCCL_DEBUG WARN\nsetenv CUDA_PATH /site\nsetenv HF_HOME /site"
    append(folder / "modules/base/1", settings)
    for name in ("mine/tar", "profile/gzip", "opt/base-1/bin/cmp"):
        write(folder / name, f"#!/bin/sh\necho {name}").chmod(0o755)
    profile = site.home / ".bash_profile"
    profile.write_text(f"PATH={folder}/profile:$PATH LD_LIBRARY_PATH=\n{profile.read_text()}")
    runner(site, "slurm", more="env = { CUDA_PATH = '/runner' }")
    site.steps(f'{DUMP}\n- run: command -v tar gzip cmp >> "$TRACE"')
    path = f"/usr/local/bin:{folder}/mine:/usr/bin:/bin"
    site.run(NCCL_DEBUG="INFO", HF_HOME="/mine", LD_LIBRARY_PATH="/mine/lib", PATH=path)
    env = dumped(site)
    assert only(env, "NCCL_DEBUG CUDA_PATH HF_HUB_CACHE") == ["INFO", "/runner", "/mine/hub"]
    assert env["LD_LIBRARY_PATH"] == f"/mine/lib:{folder}/opt/base-1/lib"
    assert site.trace == [f"{folder}/mine/tar", "/usr/bin/gzip", f"{folder}/opt/base-1/bin/cmp"]


def test_a_module_that_the_node_lacks_leaves_the_users_libraries(slurm, site):
    append(site.folder / "modules/cc/1", "setenv CUDA_HOME /cuda")
    append(site.home / ".bash_profile", f'[ -z "$SLURM_JOB_ID" ] || rm -r {site.folder}/modules/cc')
    runner(site, "slurm")
    site.steps(f'{DUMP}\n- run: cc-tool >> "$TRACE"')
    run_after_login(site, "module load cc/1")
    env = dumped(site)
    assert only(env, "CC_VERSION CUDA_HOME") == [None, "/cuda"]
    assert f"{site.folder}/opt/cc-1/lib" in env["LD_LIBRARY_PATH"]
    assert "Your module cc/1 cannot be loaded" in site.roost("logs", "last").output


def test_roost_train_has_the_users_variables_and_default_modules_but_not_the_profiles(slurm, site):
    show = "echo $BASE_VERSION $CC_VERSION [$CLOUD_TOKEN] >> $TRACE"
    site.write("rank.py", f"import os; os.system({show!r})")
    append(site.home / ".bash_profile", "module load cc")
    mine = {"TRACE": str(site.trace_file), "CC_VERSION": "mine"}
    site.roost("train", "--backend=slurm", "script", "rank.py", **mine)
    assert site.trace == ["1 mine []"]


def test_scratch_travels_to_a_node_and_the_logins_folders_do_not(slurm, project):
    login = project.folder / "login-only"
    login.mkdir()
    write(project.home / ".bash_profile", "export LOCAL_SCRATCH=/local/$SLURM_JOB_ID")
    runner(project, "slurm", f"rmdir {login}", "[host]\npass-env = ['XDG_*']")
    project.steps(f"{DUMP}\n- run: mktemp -p ${{TMPDIR:-/tmp}} | xargs rm")
    folders = {"SCRATCH": "/scratch/me", "PSCRATCH": "/p/me", "WORK": "/work/me"}
    others = {"LOCAL_SCRATCH": "/local/", "SCRATCH_TOKEN": "/abc", "PROJECT": "not a path"}
    project.run(TMPDIR=str(login), XDG_RUNTIME_DIR=str(login), **folders, **others)
    env = dumped(project)
    assert folders.items() <= env.items()
    assert env["LOCAL_SCRATCH"] == f"/local/{env['SLURM_JOB_ID']}"
    assert only(env, "SCRATCH_TOKEN PROJECT") == [None, None]
    assert str(login) not in env.values()


def test_a_local_job_keeps_tmpdir_and_scratch(project):
    project.steps(DUMP)
    project.run(TMPDIR=str(project.folder), SCRATCH="/scratch/me")
    assert only(dumped(project), "TMPDIR SCRATCH") == [str(project.folder), "/scratch/me"]


def test_a_slurm_job_sees_its_own_amd_gpus_and_not_an_enclosing_jobs(slurm, project):
    runner(project, "slurm", more="gpus = 1\n[host]\npass-env = ['*_VISIBLE_DEVICES']")
    project.steps(DUMP)
    project.run(ROCR_VISIBLE_DEVICES="7", HIP_VISIBLE_DEVICES="7")
    env = dumped(project)
    assert only(env, "ROCR_VISIBLE_DEVICES HIP_VISIBLE_DEVICES") == [env["SLURM_JOB_GPUS"], None]


@pytest.mark.parametrize("source", ["shell", "profile", "setup"])
def test_a_job_uses_the_users_hugging_face_cache_without_the_token(project, source):
    own = write(project.folder / "hf/token", "hf_secret").parent
    setting = {source: f"export HF_HOME={own}"}
    write(project.home / ".profile", f"export HF_TOKEN=hf_secret\n{setting.get('profile', '')}")
    runner(project, "local", setting.get("setup", "true"))
    project.steps(DUMP)
    project.run(HF_TOKEN="hf_secret", **({"HF_HOME": str(own)} if source == "shell" else {}))
    env = dumped(project)
    assert only(env, "HF_HUB_CACHE HF_DATASETS_CACHE") == [f"{own}/hub", f"{own}/datasets"]
    # This is where huggingface_hub looks.
    home = env.get("HF_HOME", f"{env['HOME']}/.cache/huggingface")
    assert env.get("HF_TOKEN_PATH", f"{home}/token") == f"{env['HOME']}/.cache/huggingface/token"
    assert "HF_TOKEN" not in env


@pytest.mark.parametrize(
    ("profile", "fault"), [("sleep 600", "took more than 3 s"), ("set -u; $NONE", "ended with 127")]
)
def test_a_broken_profile_is_left_out_and_the_sites_is_not(tmp_path, monkeypatch, profile, fault):
    monkeypatch.setattr(login_shell, "PROFILE_SECONDS", 3)
    write(tmp_path / ".profile", profile)
    if not os.path.exists(LMOD):
        missing("Lmod is not installed")
    said, environ = [], {"HOME": str(tmp_path), "PATH": os.defpath}
    login = login_shell.log_in(environ, {}, "export A=1", said.append)
    assert login.of_setup == {"A": "1"}
    assert "LMOD_CMD" in login.of_modules
    assert f"Your login profile {fault}" in said[0]


def test_a_cancel_lets_the_profiles_programs_release_their_locks(tmp_path):
    def cancel_once_locked():
        if (tmp_path / "lock").exists():
            raise InterruptedError

    write(tmp_path / ".profile", """bash -c 'trap "rm ~/lock" EXIT; : > ~/lock; sleep 600'""")
    environ = {"HOME": str(tmp_path), "PATH": os.defpath}
    with pytest.raises(InterruptedError):
        login_shell.log_in(environ, {}, "", print, cancel_once_locked)
    assert not (tmp_path / "lock").exists()


def test_setup_may_export_everything_and_run_many_commands(tmp_path):
    setup = "set -a; SAME=1; for _ in {1..3000}; do : " + "long " * 10 + "; done"
    environ = {"HOME": str(tmp_path), "PATH": os.defpath, "SAME": "1"}
    assert login_shell.log_in(environ, {}, setup, print).of_setup == {"SAME": "1"}
