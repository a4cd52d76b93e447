"""Checks a set of files: applies the rules and shellcheck, and drops what is to be ignored."""

import os
from contextlib import nullcontext, suppress
from pathlib import Path

from msgspec import Struct

from roost.check.driver.discovery import Target, target_for
from roost.check.driver.file_tracker import FileTracker
from roost.check.driver.ignoring import SHELLCHECK_CODE, CheckSettings, Ignored
from roost.check.driver.repository import DiskRepository
from roost.check.driver.shellcheck import Shellcheck, find_shellcheck
from roost.check.engine import lint, shellcheck
from roost.check.engine.analysis.scripts import Script, all_scripts
from roost.check.engine.catalog import RULES
from roost.check.engine.parsed_file import ParsedFile, RuleConfig
from roost.config import config_files, load_config, load_section, user_file
from roost.errors import RoostError, suggest
from roost.workflow.nodes import START
from roost.workflow.problems import Problem
from roost.workflow.source import Source


class CheckedFile(Struct):
    """A file and its problems. `parsed` is None if it could not be loaded."""

    target: Target
    content: bytes
    source: Source
    parsed: ParsedFile | None
    problems: list[Problem]

    @property
    def shown_path(self) -> str:
        relative = os.path.relpath(self.target.path)
        is_at_hand = Path.cwd().is_relative_to(self.target.root) or not relative.startswith("../")
        return relative if is_at_hand else self.target.path


class Checker:
    """One run of `roost check`: its settings, and the repositories that it has read."""

    def __init__(
        self, tracker: FileTracker, uses_shellcheck: bool, uses_cache: bool, ignore: list[str]
    ) -> None:
        self._tracker, self._uses_cache, self._ignore = tracker, uses_cache, tuple(ignore)
        _check_rule_names(self._ignore, "--ignore")
        for path in (os.environ.get("ROOST_CONFIG") or "/etc/roost/roost.toml", str(user_file())):
            tracker.watch(path)
        self._runners = load_config().runner
        self._uses_shellcheck = uses_shellcheck
        self._settings: dict[str, CheckSettings] = {}
        self._repositories: dict[tuple[str, bool], DiskRepository] = {}
        self.notices: list[str] = []
        self.is_cacheable = True

    def check(self, targets: list[Target], follow_actions: bool) -> list[CheckedFile]:
        """Checks the targets, and with `follow_actions` the local actions that they use."""
        files: dict[str, CheckedFile] = {}
        pending = list(targets)
        for target in pending:
            if target.path in files or self.settings(target).excludes(target.relative_path):
                continue
            file = files[target.path] = self.load(target)
            if follow_actions and file.parsed:
                repository = self._repository(target)
                known = len(repository.local_actions)
                for _, step in file.parsed.steps():
                    if step.action:
                        repository.action(step.action)
                pending += (
                    target_for(path, self._tracker) for path in repository.local_actions[known:]
                )
        self._apply_rules(list(files.values()))
        return list(files.values())

    def load(self, target: Target, content: bytes | None = None) -> CheckedFile:
        """The file, or `content` in its place, with only the problems that loading finds."""
        try:
            content = self._tracker.read(target.path) if content is None else content
        except OSError as error:
            source = Source(target.relative_path, "")
            message = f"cannot read the file: {error.strerror}"
            problem = Problem(source, START, "syntax", message, "check its permissions and links")
            return CheckedFile(target, b"", source, None, [problem])
        source, settings = Source.decode(target.relative_path, content), self.settings(target)
        config = RuleConfig(self._runners, settings.labels, settings.variables)
        parsed, problems = lint.load(source, self._repository(target), config)
        return CheckedFile(target, content, source, parsed, problems)

    def settings(self, target: Target) -> CheckSettings:
        if target.root not in self._settings:
            own = Path(target.root, "roost.toml")
            self._tracker.watch(str(own))
            files = [*config_files(), *([own] if own.is_file() else [])]
            for file in files:
                alone = load_section("check", CheckSettings, [file])
                _check_rule_names(sum(alone.ignore_in.values(), alone.ignore), str(file))
            self._settings[target.root] = load_section("check", CheckSettings, files)
        return self._settings[target.root]

    def _repository(self, target: Target) -> DiskRepository:
        key = target.root, target.is_in_repository
        if key not in self._repositories:
            self._repositories[key] = DiskRepository(*key, self._tracker)
        return self._repositories[key]

    def _apply_rules(self, files: list[CheckedFile]) -> None:
        running = self._start_shellcheck(files)
        with running or nullcontext():
            for file in files:
                file.problems += lint.apply_rules(file.parsed) if file.parsed else ()
            if running:
                running.wait()
        if running and running.failure:
            self.notices.append(
                f"shellcheck failed, so scripts got only the built-in checks: {running.failure}"
            )
            self.is_cacheable = False
        for file in files:
            file.problems += _shellcheck_problems(file, running) if running else ()
            ignored = Ignored(file.source, self.settings(file.target), self._ignore)
            file.problems = lint.in_order([p for p in file.problems if p not in ignored])

    def _start_shellcheck(self, files: list[CheckedFile]) -> Shellcheck | None:
        scripts = [shellcheck.prepare(script) for file in files for script in _shell_scripts(file)]
        if not (scripts and self._uses_shellcheck):
            return None
        if not (program := find_shellcheck(self._tracker)):
            self.notices.append(
                "shellcheck is not on PATH, so scripts got only the built-in checks"
            )
            return None
        key = f"{program} {self._tracker.stamp(program)} {files[0].target.root}"
        return Shellcheck(program, scripts, key if self._uses_cache else None)


def _shellcheck_problems(file: CheckedFile, finished: Shellcheck) -> list[Problem]:
    findings = []
    for script in _shell_scripts(file):
        comments = finished.comments(shellcheck.prepare(script))
        findings += shellcheck.interpret(script, comments, file.problems)
    return [lint.as_problem(file.source, "shell", finding) for finding in findings]


def _shell_scripts(file: CheckedFile) -> list[Script]:
    with suppress(Exception):  # The `shell` rule meets the same failure, and reports it.
        if file.parsed:
            return [script for script in all_scripts(file.parsed) if script.is_posix]
    return []


def _check_rule_names(names: tuple[str, ...], place: str) -> None:
    for name in names:
        if name not in RULES and not SHELLCHECK_CODE.fullmatch(name):
            raise RoostError(f'{place}: there is no rule "{name}"; {suggest(name, RULES)}')
