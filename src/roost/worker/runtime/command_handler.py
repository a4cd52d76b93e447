"""Carries out the workflow commands that one process prints."""

from collections.abc import Callable, Mapping

from msgspec import Struct

from roost.errors import RoostError
from roost.expressions.json_text import from_json
from roost.worker.output.command_parser import WorkflowCommand, parse_command
from roost.worker.output.matchers import Matcher, check_matchers, load_matchers
from roost.worker.output.recorder import LEVELS, StepLog
from roost.worker.output.stream import whole_number
from roost.worker.runtime.job_context import Exports, JobContext
from roost.worker.runtime.training_status import TrainingStatus

_NEVER_ECHOED = ("add-mask", "debug", *LEVELS, "roost-log", "roost-record")


class CommandHandler(Struct):
    """Applies one process's commands to its step and its job."""

    job: JobContext
    log: StepLog
    exports: Exports
    outputs: dict[str, str]
    state: dict[str, str]
    env: Mapping[str, str]
    training: TrainingStatus
    faults: list[str] = []  # Each fails the step, once its process has ended.
    _resume_token: str | None = None
    _echoing: bool = False

    def handle(self, printed: bytes) -> bool:
        """Carries out the line's command. Returns False if it is ordinary output."""
        line = printed.decode(errors="replace")
        if self._resume_token is not None:
            if parse_command(line, (self._resume_token,)):
                self._resume_token = None
                return True
            return False
        if not (command := parse_command(line, _HANDLERS)):
            return False
        if command.name == "add-mask":
            # Also as it was printed: the secret itself may have %25 in it, or not be UTF-8.
            as_printed = printed.partition(b"::add-mask::")[2]
            self.log.masker.add(as_printed.decode(errors="surrogateescape"))
        if self._echoing and command.name not in _NEVER_ECHOED:
            self.log.say(line)
        try:
            _HANDLERS[command.name](self, command)
        except (RoostError, OSError) as error:
            self.faults.append(f"::{command.name}:: failed: {error}")
        return True

    def export(self, name: str, value: str) -> None:
        if name.upper() == "NODE_OPTIONS":
            self.log.warn("A step cannot export NODE_OPTIONS; set it under env instead.")
        elif name:
            self.exports.set_env(name, value)

    def set_output(self, name: str, value: str) -> None:
        self.outputs.pop(name, None)  # The order tells which of two spellings came last.
        self.outputs[name] = value

    def _set_output(self, command: WorkflowCommand) -> None:
        self.set_output(_property(command, "name"), command.data)

    def _save_state(self, command: WorkflowCommand) -> None:
        self.state[_property(command, "name")] = command.data

    def _set_env(self, command: WorkflowCommand) -> None:
        self._require_opt_in("GITHUB_ENV")
        self.export(_property(command, "name"), command.data)

    def _add_path(self, command: WorkflowCommand) -> None:
        self._require_opt_in("GITHUB_PATH")
        if not command.data:
            raise RoostError("it needs a folder")
        self.exports.add_path(command.data)

    def _require_opt_in(self, file: str) -> None:
        if not self._allows("COMMANDS"):
            hint = f"append to ${file}, or set ACTIONS_ALLOW_UNSECURE_COMMANDS to true"
            raise RoostError(f"GitHub has disabled it; {hint}")

    def _allows(self, what: str) -> bool:
        return self.env.get(f"ACTIONS_ALLOW_UNSECURE_{what}", "").lower() == "true"

    def _add_mask(self, command: WorkflowCommand) -> None:
        if not command.data.strip():
            self.log.warn("::add-mask:: was given nothing to mask.")
        self.log.masker.add(command.data)

    def _annotate(self, command: WorkflowCommand) -> None:
        level, given = LEVELS[command.name], command.properties
        file = given.get("file", "").removeprefix(f"{self.job.workspace}/")
        line = whole_number(given.get("line") or given.get("endline"))
        column = whole_number(given.get("col") or given.get("endcolumn")) if line else None
        log_line = self.log.say_marked(level, command.data)
        self.log.note(level, command.data, given.get("title", ""), file, line, column, log_line)

    def _mark(self, command: WorkflowCommand) -> None:
        if command.name != "debug" or "RUNNER_DEBUG" in self.env:
            self.log.say(f"##[{command.name}]{command.data}")

    def _echo(self, command: WorkflowCommand) -> None:
        if (setting := command.data.strip().lower()) not in ("on", "off"):
            raise RoostError('it takes "on" or "off"')
        self._echoing = setting == "on"

    def _stop_commands(self, command: WorkflowCommand) -> None:
        token = command.data.lower()
        if token in ("", "pause-logging", *_HANDLERS) and not self._allows("STOPCOMMAND_TOKENS"):
            raise RoostError("it needs a token that cannot be guessed")
        self._resume_token = token

    def _add_matcher(self, command: WorkflowCommand) -> None:
        matchers = self._read_matchers(command.data)
        check_matchers(matchers, command.data)
        for matcher in matchers:
            self.job.matchers.pop(matcher.owner.lower(), None)
            if fault := matcher.why_unreadable():
                self.log.warn(f'The problem matcher "{matcher.owner}" is not used: {fault}')
            else:
                self.job.matchers[matcher.owner.lower()] = matcher

    def _remove_matcher(self, command: WorkflowCommand) -> None:
        owner = command.properties.get("owner")
        if owner and command.data:
            self.log.warn("::remove-matcher:: takes an owner or a file, not both.")
            return
        for name in [owner] if owner else [m.owner for m in self._read_matchers(command.data)]:
            self.job.matchers.pop(name.lower(), None)

    def _read_matchers(self, path: str) -> tuple[Matcher, ...]:
        if not path:
            self.log.warn("A command for problem matchers named no file.")
            return ()
        return load_matchers(self.job.locate(path).read_bytes(), path)

    def _log_aside(self, command: WorkflowCommand) -> None:
        self.log.write_aside(_property(command, "name"), command.data)

    def _record(self, command: WorkflowCommand) -> None:
        self.log.record(_property(command, "kind"), from_json(command.data))

    def _requeue(self, command: WorkflowCommand) -> None:
        self.training.ask_for_requeue(whole_number(_property(command, "limit")) or 0, command.data)

    def _training_began(self, command: WorkflowCommand) -> None:
        self.training.begin(whole_number(_property(command, "limit")) or 0)

    def _training_ended(self, command: WorkflowCommand) -> None:
        self.training.end(_property(command, "status"), command.data)

    def _check_nodes(self, command: WorkflowCommand) -> None:
        self.training.check_nodes(command.data)

    def _bad_node(self, command: WorkflowCommand) -> None:
        is_doubtful = "doubtful" in command.properties
        self.training.health.blame(_property(command, "name"), command.data, is_doubtful)


def _property(command: WorkflowCommand, name: str) -> str:
    if name not in command.properties:
        raise RoostError(f"it lacks {name}=")
    return command.properties[name]


_HANDLERS: dict[str, Callable[[CommandHandler, WorkflowCommand], None]] = {
    "add-mask": CommandHandler._add_mask,
    "add-matcher": CommandHandler._add_matcher,
    "add-path": CommandHandler._add_path,
    "debug": CommandHandler._mark,
    "echo": CommandHandler._echo,
    "endgroup": CommandHandler._mark,
    "error": CommandHandler._annotate,
    "group": CommandHandler._mark,
    "notice": CommandHandler._annotate,
    "remove-matcher": CommandHandler._remove_matcher,
    "roost-bad-node": CommandHandler._bad_node,
    "roost-check-nodes": CommandHandler._check_nodes,
    "roost-log": CommandHandler._log_aside,
    "roost-record": CommandHandler._record,
    "roost-requeue": CommandHandler._requeue,
    "roost-training-began": CommandHandler._training_began,
    "roost-training-ended": CommandHandler._training_ended,
    "save-state": CommandHandler._save_state,
    "set-env": CommandHandler._set_env,
    "set-output": CommandHandler._set_output,
    "stop-commands": CommandHandler._stop_commands,
    "warning": CommandHandler._annotate,
}
