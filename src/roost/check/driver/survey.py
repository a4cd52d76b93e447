"""Checks a set of files: applies the rules and shellcheck, and drops what is to be ignored."""

import os
from contextlib import nullcontext, suppress
from pathlib import Path

from msgspec import Struct

from roost.check.driver.discovery import Target, target_for
from roost.check.driver.disk import Disk
from roost.check.driver.repository import DiskRepository
from roost.check.driver.shellcheck import Shellcheck, find_shellcheck
from roost.check.engine import review, shellcheck
from roost.check.engine.analysis.scripts import Script, all_scripts
from roost.check.engine.catalog import RULES
from roost.check.engine.ignoring import SHELLCHECK_CODE, CheckSettings, Ignored
from roost.check.engine.review import Defect
from roost.check.engine.subject import Subject, Surroundings
from roost.config import config_files, load_config, load_section, user_file
from roost.errors import RoostError, suggest
from roost.workflow.nodes import START
from roost.workflow.problems import Problem
from roost.workflow.source import Source


class CheckedFile(Struct):
    target: Target
    content: bytes
    source: Source
    subject: Subject | None
    defects: list[Defect]

    @property
    def shown_path(self) -> str:
        relative = os.path.relpath(self.target.path)
        is_at_hand = Path.cwd().is_relative_to(self.target.root) or not relative.startswith("../")
        return relative if is_at_hand else self.target.path


class Survey:
    def __init__(
        self, disk: Disk, uses_shellcheck: bool, uses_cache: bool, ignore: list[str]
    ) -> None:
        self._disk, self._uses_cache, self._ignore = disk, uses_cache, tuple(ignore)
        _check_rule_names(self._ignore, "--ignore")
        for path in (os.environ.get("ROOST_CONFIG") or "/etc/roost/roost.toml", str(user_file())):
            disk.watch(path)
        self._runners = load_config().runner
        self._uses_shellcheck = uses_shellcheck
        self._settings: dict[str, CheckSettings] = {}
        self._repositories: dict[tuple[str, bool], DiskRepository] = {}
        self.notices: list[str] = []
        self.is_repeatable = True

    def check(self, targets: list[Target], follow_actions: bool) -> list[CheckedFile]:
        """With `follow_actions`, the local actions that the files use are checked as well."""
        files: dict[str, CheckedFile] = {}
        pending = list(targets)
        for target in pending:
            if target.path in files or self.settings(target).excludes(target.relative_path):
                continue
            file = files[target.path] = self.load(target)
            if follow_actions and file.subject:
                repository = self._repository(target)
                known = len(repository.local_actions)
                for _, step in file.subject.steps():
                    if step.action:
                        repository.action(step.action)
                pending += (
                    target_for(path, self._disk) for path in repository.local_actions[known:]
                )
        self._inspect(list(files.values()))
        return list(files.values())

    def load(self, target: Target, content: bytes | None = None) -> CheckedFile:
        """The file, or `content` in its place, with only the defects that loading finds."""
        try:
            content = self._disk.read(target.path) if content is None else content
        except OSError as error:
            source = Source(target.relative_path, "")
            message = f"cannot read the file: {error.strerror}"
            problem = Problem(source, START, "syntax", message, "check its permissions and links")
            return CheckedFile(target, b"", source, None, [Defect(problem)])
        source, settings = Source.decode(target.relative_path, content), self.settings(target)
        around = Surroundings(
            self._repository(target), self._runners, settings.labels, settings.variables
        )
        return CheckedFile(target, content, source, *review.load(source, around))

    def settings(self, target: Target) -> CheckSettings:
        if target.root not in self._settings:
            own = Path(target.root, "roost.toml")
            self._disk.watch(str(own))
            files = [*config_files(), *([own] if own.is_file() else [])]
            for file in files:
                alone = load_section("check", CheckSettings, [file])
                _check_rule_names(sum(alone.ignore_in.values(), alone.ignore), str(file))
            self._settings[target.root] = load_section("check", CheckSettings, files)
        return self._settings[target.root]

    def _repository(self, target: Target) -> DiskRepository:
        key = target.root, target.is_in_repository
        if key not in self._repositories:
            self._repositories[key] = DiskRepository(*key, self._disk)
        return self._repositories[key]

    def _inspect(self, files: list[CheckedFile]) -> None:
        running = self._start_shellcheck(files)
        with running or nullcontext():
            for file in files:
                file.defects += review.apply_rules(file.subject) if file.subject else ()
            if running:
                running.wait()
        if running and running.failure:
            self.notices.append(
                f"shellcheck failed, so scripts got only the built-in checks: {running.failure}"
            )
            self.is_repeatable = False
        for file in files:
            file.defects += _shellcheck_defects(file, running) if running else ()
            ignored = Ignored(file.source, self.settings(file.target), self._ignore)
            file.defects = review.in_order([d for d in file.defects if d.problem not in ignored])

    def _start_shellcheck(self, files: list[CheckedFile]) -> Shellcheck | None:
        scripts = [shellcheck.prepare(script) for file in files for script in _shell_scripts(file)]
        if not (scripts and self._uses_shellcheck):
            return None
        if not (program := find_shellcheck(self._disk)):
            self.notices.append(
                "shellcheck is not on PATH, so scripts got only the built-in checks"
            )
            return None
        key = f"{program} {self._disk.stamp(program)} {files[0].target.root}"
        return Shellcheck(program, scripts, key if self._uses_cache else None)


def _shellcheck_defects(file: CheckedFile, finished: Shellcheck) -> list[Defect]:
    known = [defect.problem for defect in file.defects]
    findings = []
    for script in _shell_scripts(file):
        comments = finished.comments(shellcheck.prepare(script))
        findings += shellcheck.interpret(script, comments, known)
    return [review.as_defect(file.source, "shell", finding) for finding in findings]


def _shell_scripts(file: CheckedFile) -> list[Script]:
    with suppress(Exception):  # The `shell` rule meets the same failure, and reports it.
        if file.subject:
            return [script for script in all_scripts(file.subject) if script.is_posix]
    return []


def _check_rule_names(names: tuple[str, ...], place: str) -> None:
    for name in names:
        if name not in RULES and not SHELLCHECK_CODE.fullmatch(name):
            raise RoostError(f'{place}: there is no rule "{name}"; {suggest(name, RULES)}')
