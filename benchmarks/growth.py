"""Measures how Roost's CPU time grows with ten times the work. docs/benchmarks.md has the figures.

CPU time is user and system time, of Roost and of every process below it. A fixed start-up cost
hides growth, so the second ratio leaves out what the same load costs at size 1. For Linux.
"""

import argparse
import hashlib
import json
import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from roost.process_table import adopt_orphans

LOADS = {}
GIT = ["git", "-c", "user.name=bench", "-c", "user.email=bench@example.com", "-c", "gc.auto=0"]
CHECKOUT = {"uses": "actions/checkout@v4"}
# A last step that takes the CPU time of the steps' own processes out of the load's figure.
TELL_STEPS_TIME = """cut -d' ' -f16,17 /proc/$PPID/stat > "$ROOST_HOME/../ticks" """


@dataclass
class Case:
    """One size of a load. It must exit with `status`, so its last step can check the work."""

    jobs: dict
    command: tuple = ("run",)
    on: object = "push"
    files: dict = field(default_factory=dict)
    secrets: list = field(default_factory=list)
    status: int = 0


def load(size):
    """Lists a function from a size to a Case, with the smaller of its two sizes."""

    def register(function):
        LOADS[function.__name__.replace("_", "-")] = function, size
        return function

    return register


def job(*steps, **keys):
    steps = [{"run": step} if isinstance(step, str) else step for step in steps]
    return {"runs-on": "ubuntu-latest", "steps": steps, **keys}


def one_job(*steps, **keys):
    return Case({"a": job(*steps)}, **keys)


def action(name, /, **inputs):
    given = {key.replace("_", "-"): value for key, value in inputs.items()}
    return {"uses": f"actions/{name}@v4", "with": given}


def lines(template, n):
    return "\n".join(template.format(i) for i in range(1, n + 1))


def make_files(n):
    return f"mkdir -p d; (cd d; seq -f f%.0f {n} | xargs touch)"


def count_is(n, folder):
    return f"test $(find {folder} -type f | wc -l) = {n}"


def tokens(n):
    return [hashlib.sha256(b"%d" % i).hexdigest()[:32] for i in range(n)]


def log_lines(n):
    return f"seq -f 'step %.0f loss 0.693 lr 0.0003 tokens/s 41250' {n}"


@load(200)
def artifact_paths(n):
    upload = action("upload-artifact", path=lines("d/f{}", n))
    return one_job(make_files(n), upload, action("download-artifact", path="o"), count_is(n, "o"))


@load(200)
def artifact_patterns(n):
    upload = action("upload-artifact", path=lines("d/f{}.*", n))
    make = f"mkdir d; seq -f d/f%.0f.txt {n} | xargs touch"
    return one_job(make, upload, action("download-artifact", path="o"), count_is(n, "o"))


@load(200)
def negated_patterns(n):
    upload = action("upload-artifact", path="d\n" + lines("!**/f{}", n))
    download = action("download-artifact", path="o")
    return one_job(make_files(2 * n), upload, download, count_is(n, "o"))


@load(200)
def hash_patterns(n):
    env = {"PATTERNS": lines("**/f{}", n)}
    return one_job(make_files(n), {"run": "test -n '${{ hashFiles(env.PATTERNS) }}'", "env": env})


@load(50)
def artifacts_by_name(n):
    uploads = [action("upload-artifact", name=f"a{i}", path="d") for i in range(n)]
    downloads = [action("download-artifact", name=f"a{i}", path=f"o/{i}") for i in range(n)]
    return one_job(make_files(1), *uploads, *downloads, count_is(n, "o"))


@load(50)
def artifacts_by_id(n):
    steps = []
    for i in range(n):
        ids = f"${{{{ steps.s{i}.outputs.artifact-id }}}}"
        steps.append(action("upload-artifact", name=f"a{i}", path="d") | {"id": f"s{i}"})
        steps.append(action("download-artifact", artifact_ids=ids, path=f"o/{i}"))
    return one_job(make_files(1), *steps, count_is(n, "o"))


@load(50)
def artifacts_by_pattern(n):
    uploads = [action("upload-artifact", name=f"a{i}", path="d") for i in range(n)]
    download = action("download-artifact", pattern="a*", path="o")
    return one_job(make_files(1), *uploads, download, count_is(n, "o"))


def through_cache(make, path, files):
    save, restore = (action(f"cache/{verb}", key="k", path=path) for verb in ("save", "restore"))
    return one_job(make, save, "rm -r d", restore, count_is(files, "d"))


@load(1000)
def cache_links(n):
    make = f"mkdir -p d/a; (cd d/a; seq {n} | xargs touch); cp -al d/a d/b"
    return through_cache(make, "d", 2 * n)


@load(200)
def cache_paths(n):
    return through_cache(make_files(n), lines("d/f{}", n), n)


@load(50)
def cache_entries(n):
    saves = [action("cache/save", key=f"k{i}", path="d") for i in range(n)]
    keys = {"restore_keys": lines("other{}", 9), "fail_on_cache_miss": True}
    restores = [action("cache/restore", key=f"k{i}", path="d", **keys) for i in range(n)]
    return one_job(make_files(1), *saves, *restores)


@load(50)
def cache_misses(n):
    """Each miss looks through the entries so far for one whose key starts with its own."""
    verbs = ("restore", "save")
    pairs = (action(f"cache/{verb}", key=f"k{i}.", path="d") for i in range(n) for verb in verbs)
    return one_job(make_files(1), *pairs)


@load(300)
def masks_given(n):
    return one_job(log_lines(100 * n), secrets=tokens(n))


@load(300)
def masks_then_lines(n):
    add = "sed 's/^/::add-mask::/' tokens"
    return one_job(CHECKOUT, add, log_lines(100 * n), files={"tokens": "\n".join(tokens(n))})


@load(300)
def masks_among_lines(n):
    script = 'while read -r t; do echo "::add-mask::$t"; echo "got $t"; done < tokens'
    return one_job(CHECKOUT, script, files={"tokens": "\n".join(tokens(n)) + "\n"})


@load(200)
def masks_over_steps(n):
    return one_job(*(f"echo ::add-mask::{token}; {log_lines(100)}" for token in tokens(n)))


@load(20_000)
def long_secret(n):
    return one_job(log_lines(n), secrets=["".join(tokens(n // 32 + 1))[:n]])


def legs_in_group(n, **more):
    keys = {"strategy": {"matrix": {"n": list(range(n))}, "fail-fast": False}}
    return {"a": job("true", concurrency={"group": "one", **more}, **keys)}


@load(25)
def group_legs(n):
    return Case(legs_in_group(n))


@load(25)
def group_legs_queued(n):
    return Case(legs_in_group(n, queue="max"))


@load(25)
def group_for_each_leg(n):
    return Case(legs_in_group(n, group="leg-${{ matrix.n }}"))


@load(200)
def steps(n):
    return one_job(*(f"echo {i}" for i in range(n)))


def adding_variables(n):
    return [f'echo "V{i}={i}" >> "$GITHUB_ENV"' for i in range(n)]


@load(200)
def step_variables(n):
    return one_job(*adding_variables(n), f'test "$V0 $V{n - 1}" = "0 {n - 1}"')


@load(200)
def step_variables_own(n):
    """Roost's part of step-variables. Each shell must be handed every variable, and read it."""
    return one_job(*adding_variables(n), TELL_STEPS_TIME)


@load(200)
def step_outputs(n):
    read = "echo v=${{{{ steps.S{}.outputs.v }}}}${{{{ steps.none.outputs.v }}}} >> $GITHUB_OUTPUT"
    return one_job(*({"id": f"s{i + 1}", "run": read.format(i)} for i in range(n)))


@load(500)
def job_outputs(n):
    write = {"id": "s", "run": f'seq -f "o%.0f=1" {n} >> "$GITHUB_OUTPUT"'}
    outputs = {f"o{i}": f"${{{{ steps.s.outputs.O{i} }}}}" for i in range(n + 1)}
    env = {f"V{i}": f"${{{{ needs.a.outputs.O{i} }}}}" for i in range(n + 1)}
    read = {"run": f'test "$V0$V{n}" = 1', "shell": "sh", "env": env}
    return Case({"a": job(write, outputs=outputs), "b": job(read, needs="a")})


@load(200)
def step_paths(n):
    return one_job(*(f'echo /opt/{i} >> "$GITHUB_PATH"' for i in range(n)))


@load(200)
def step_summaries(n):
    script = (
        'echo {0} >> "$GITHUB_STEP_SUMMARY"; echo s{0}=1 >> "$GITHUB_STATE"; echo ::notice::{0}'
    )
    return one_job(*(script.format(i) for i in range(n)))


@load(100)
def step_matchers(n):
    def add(i):
        matcher = {"owner": f"m{i}", "pattern": [{"regexp": f"^E{i}: (.*)$", "message": 1}]}
        return f"echo '{json.dumps({'problemMatcher': [matcher]})}' > m; echo ::add-matcher::m"

    return one_job(*map(add, range(n)), log_lines(100))


@load(200)
def background_steps(n):
    pair = [{"run": "true", "background": True}, {"wait-all": None}]
    return one_job(*(step | {"id": f"s{i}-{j}"} for i in range(n) for j, step in enumerate(pair)))


@load(100)
def composite_steps(n):
    inner = [{"id": f"s{i}", "run": "echo v=1 >> $GITHUB_OUTPUT", "shell": "sh"} for i in range(n)]
    outputs = {f"o{i}": {"value": f"${{{{ steps.s{i}.outputs.v }}}}"} for i in range(n)}
    text = json.dumps({"outputs": outputs, "runs": {"using": "composite", "steps": inner}})
    return one_job(CHECKOUT, {"uses": "./act"}, files={"act/action.yml": text})


@load(5000)
def output_file(n):
    return one_job({"id": "a", "run": f'seq -f "o%.0f=1" {n} >> "$GITHUB_OUTPUT"'}, "true")


@load(5000)
def path_file(n):
    return one_job(f'seq -f "/%.0f" {n} >> "$GITHUB_PATH"')


@load(5000)
def variable_file(n):
    return one_job(f'seq -f "V%.0f=1" {n} >> "$GITHUB_ENV"')


@load(5000)
def annotations(n):
    return one_job(f"seq -f '::warning file=a,line=%.0f::careful' {n}")


@load(1_000_000)
def long_line(n):
    return one_job(f"yes 'a ::b ##[c' | tr -d '\\n' | head -c {n}", secrets=tokens(1))


@load(50)
def needs_deep(n):
    return Case({f"j{i}": job("true", needs=[f"j{i - 1}"] if i else []) for i in range(n)})


@load(50)
def needs_wide(n):
    jobs = {f"j{i}": job("true") for i in range(n)}
    return Case(jobs | {"last": job("test ${{ needs.j0.result }} = success", needs=list(jobs))})


@load(300)
def plan_needs_deep(n):
    return Case(needs_deep(n).jobs, command=("plan",))


@load(25)
def matrix_legs(n):
    return Case({"a": job("true", strategy={"matrix": {"n": list(range(n))}})})


@load(25)
def matrix_include(n):
    matrix = {"n": list(range(n)), "include": [{"n": i, "extra": i} for i in range(n)]}
    return Case({"a": job("true", strategy={"matrix": matrix})}, command=("plan",))


@load(200)
def matrix_exclude(n):
    matrix = {"n": list(range(n + 1)), "exclude": [{"n": i} for i in range(n)]}
    return Case({"a": job("true", strategy={"matrix": matrix})}, command=("plan",))


@load(200)
def path_filters(n):
    on = {"push": {"paths": [f"packages/p{i}/**" for i in range(n)]}}
    files = {f"other/p{i}/file": "" for i in range(n)}
    return Case({"a": job("true")}, command=("plan", "--base", "main"), on=on, files=files)


def checking(jobs, *options, **keys):
    return Case(jobs, ("check", "--no-cache", "--no-shellcheck", *options), **keys)


def numbered(template, n):
    """Copies of a step or a job, with its own number for # and the one before for ~."""
    text = json.dumps(template)
    return [json.loads(text.replace("#", str(i + 1)).replace("~", str(i))) for i in range(n)]


@load(200)
def check_step_variables(n):
    return checking({"a": job(CHECKOUT, *adding_variables(n))})


@load(200)
def check_step_outputs(n):
    step = {"id": "s#", "run": 'echo "v=${{ steps.s~.outputs.v }}" >> "$GITHUB_OUTPUT"'}
    title = {"id": "s0", "run": 'echo "v=${{ github.event.issue.title }}" >> "$GITHUB_OUTPUT"'}
    return checking({"a": job(title, *numbered(step, n))}, status=1)


@load(200)
def check_exports(n):
    script = 'export V#=1; make "$V~"; echo W#=1 >> "$GITHUB_ENV"'
    env = dict(numbered(["E#", 1], n))
    return checking({"a": job(*numbered(script, n + 1), env=env)}, status=1)


@load(200)
def check_activations(n):
    return checking({"a": job(*numbered("source v/bin/activate; pip install p#", n))})


@load(200)
def check_missing_files(n):
    steps = numbered("cd d; python s#.py", n) + numbered({"uses": "./a#"}, n)
    return checking({"a": job(CHECKOUT, *steps)}, status=1)


@load(200)
def check_long_script(n):
    script = "\n".join(numbered("python s#.py || exit -1; export V#=1", n))
    return checking({"a": job(CHECKOUT, script)}, status=1)


@load(200)
def check_needs_deep(n):
    chained = job("echo ${{ github.head_ref }}", needs="j~") | {"runs-on": "self-hosted"}
    jobs = {"j0": job("true"), **dict(numbered(["j#", chained], n))}
    return checking(jobs, on="pull_request", status=1)


@load(200)
def check_needs_wide(n):
    jobs = dict(numbered(["j#", job("true", outputs={"o#": "1"})], n))
    last = job(*numbered("echo ${{ needs.j#.outputs.o# }}", n), needs=list(jobs))
    return checking(jobs | {"last": last})


@load(200)
def check_inputs(n):
    on = {"workflow_call": {"inputs": dict(numbered(["i#", {"type": "string"}], n))}}
    return checking(dict(numbered(["j#", job("echo ${{ inputs.i# }}")], n)), on=on)


@load(200)
def check_exclude(n):
    return checking(matrix_exclude(n).jobs)


@load(200)
def check_unknown_names(n):
    wrong = job("echo ${{ needs.b#.result }}", needs="a#")
    return checking(dict(numbered(["j#", wrong], n)), status=1)


@load(200)
def check_repairs(n):
    step = {"if": "${{ always() }} && true", "run": "make # || exit -1"}
    return checking({"a": job(*numbered(step, n))}, "--fix")


def prepare(case, folder):
    """Writes the repository, with `files` uncommitted. Returns the command's arguments."""
    root = folder / "repository"
    workflow = root / ".github/workflows/case.yml"
    workflow.parent.mkdir(parents=True)
    workflow.write_text(json.dumps({"on": case.on, "jobs": case.jobs}, indent=1))
    for arguments in (["init", "-qb", "main"], ["add", "-A"], ["commit", "-qm", "Load"]):
        subprocess.run(GIT + arguments, cwd=root, check=True)
    for name, text in case.files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    if not case.secrets:
        return case.command
    (folder / "secrets").write_text("".join(f"S{i}={s}\n" for i, s in enumerate(case.secrets)))
    return (*case.command, "--secret-file", folder / "secrets")


def measure(case):
    """CPU seconds, and the megabytes of the largest process."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        argv = [sys.executable, "-m", "roost", *prepare(case, folder)]
        env = os.environ | {"HOME": name, "ROOST_HOME": f"{name}/roost"}
        with (folder / "log").open("wb") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            process = subprocess.Popen(argv, cwd=folder / "repository", env=env, **streams)
        _, status, usage = os.wait4(process.pid, 0)
        usages = [usage]
        with suppress(ChildProcessError):
            while True:  # A keeper may outlive the command.
                usages.append(os.wait4(-1, 0)[2])
        # Legs that replace one another in a group are cancelled, and so is their run.
        has_failed = os.waitstatus_to_exitcode(status) != case.status
        if has_failed and "\nCANCELLED " not in (output := (folder / "log").read_text()):
            sys.exit(f"the load failed:\n{output[-2000:]}")
        seconds = sum(usage.ru_utime + usage.ru_stime for usage in usages)
        if (ticks := folder / "ticks").exists():
            seconds -= sum(map(int, ticks.read_text().split())) / os.sysconf("SC_CLK_TCK")
    return seconds, max(usage.ru_maxrss for usage in usages) / 1024


def report(name, scale, rounds):
    make, size = LOADS[name]
    sizes = (1, int(size * scale), int(size * scale) * 10)
    turns = [[measure(make(n)) for n in sizes] for _ in range(rounds)]
    (fixed, _), (small, small_mb), (large, large_mb) = map(min, zip(*turns, strict=True))
    # Below this, the difference is mostly noise.
    net = f"{(large - fixed) / (small - fixed):.1f}" if small > 1.25 * fixed else "-"
    print(
        f"{name:21} {sizes[1]:>9,} {sizes[2]:>10,} {small:7.2f} s {large:7.2f} s"
        f" {large / small:6.1f} {net:>6} {small_mb:5.0f} MB {large_mb:5.0f} MB",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"loads: {', '.join(LOADS)}")
    parser.add_argument("words", nargs="*", metavar="WORD", help="only loads with one in the name")
    parser.add_argument("--rounds", type=int, default=3, help="the least time of so many counts")
    parser.add_argument("--scale", type=float, default=1, help="multiplies both sizes")
    args = parser.parse_args()
    names = [name for name in LOADS if any(word in name for word in args.words or [""])]
    if not names:
        parser.error(f"no load has such a name; there are {', '.join(LOADS)}")
    adopt_orphans()
    print(f"{'load':21} {'sizes':>20} {'CPU':>19} {'times':>6} {'net':>6} {'memory':>17}")
    for name in names:
        report(name, args.scale, args.rounds)


if __name__ == "__main__":
    main()
