"""The life of a training job: check, `--pre`, run (with restarts), tear down, `--post`."""

import math
import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from roost.errors import RoostError
from roost.planning.runners import count_of
from roost.slurm.allocation import can_requeue
from roost.training.request import magpie
from roost.training.request.settings import Settings, show_duration
from roost.training.supervisor import console, node_health, results
from roost.training.supervisor import messages as m
from roost.training.supervisor.agent_pool import AgentPool, CutShortError, NodeError
from roost.training.supervisor.launch import Launch
from roost.training.supervisor.launchers import Layout
from roost.training.supervisor.limits import Limits
from roost.training.supervisor.machines import Machines, find_machines
from roost.training.supervisor.preflight import Plan, check_nodes, describe
from roost.training.supervisor.watch import Ending

_OWN_LIMIT = "the --time limit"
_EXIT_CODES = {"success": 0, "cancelled": 130}
_AS_GOOD_AS_NO_LIMIT = 300 * 86_400


def supervise(settings: Settings, requeue_request: Path | None = None) -> int:
    """Train where this process stands, as a step of a job. Returns the exit code.

    `requeue_request` is a file to make, instead of asking Roost to run the job again, when what is
    ending is not Roost's to renew: the user's own allocation, or their use of this machine.
    """
    console.command(f"roost-training-began limit={settings.requeue}", "")
    machines = find_machines(os.environ, settings.nodes)
    limits = _limits(settings, machines)
    agents = AgentPool(machines, settings.python or _default_python(machines), limits)
    try:
        supervisor = Supervisor(settings, agents)
        ending = supervisor.train()
        if ending == "stopped":  # before --post, which the limit may cut short
            _requeue(settings, limits, requeue_request, machines)
        elif supervisor.disruption and ending != "cancelled":
            _tell_worker("disrupted", supervisor.disruption)
        elif ending != "success":
            _tell_worker(_status(ending))
        went_well = supervisor.tear_down(ending)
    finally:
        agents.disconnect()
    if ending == "success":
        ending = "success" if went_well else "failure"
        _tell_worker("disrupted" if supervisor.disruption else ending, supervisor.disruption)
    console.set_outputs({"status": _status(ending)})
    return _EXIT_CODES.get(ending, 1)


class Supervisor:
    """Takes one training job through its stages, by way of the agents."""

    def __init__(self, settings: Settings, agents: AgentPool) -> None:
        self._settings, self._agents, self._limits = settings, agents, agents.limits
        self._checkpoints = settings.checkpoint_dir or os.environ.get("ROOST_CHECKPOINT_DIR", "")
        self._has_started = False
        self.disruption = ""  # why it failed, if that was not the program's doing

    def train(self) -> Ending:
        settings = self._settings
        try:
            plan = check_nodes(self._agents, self._start_agents(), settings)
            self._announce(plan)
            for hook in settings.pre:
                self._agents.require(m.RunHook(hook, {}), f"the --pre hook failed: {hook}")
            measured = []
            for layout in plan.layouts:
                ending, launch = self._run_with_restarts(plan, layout)
                if ending != "success":
                    return ending
                measured.append(results.publish(launch.meter, settings, plan, layout))
            return "success" if results.judge(measured, settings) else "failure"
        except CutShortError:
            return "cancelled" if self._limits.cancelled else "stopped"
        except RoostError as error:
            _report(error)
            if isinstance(error, NodeError):
                node_health.blame(self._agents.names, error.unfit)
                self._note_lost_nodes()
            return "failure"

    def _note_lost_nodes(self) -> None:
        agents = self._agents
        lost = [name for node, name in enumerate(agents.names) if node not in agents.connected]
        self.disruption = (
            f"roost train lost {', '.join(lost)}" if lost and self._has_started else ""
        )

    def _start_agents(self) -> list[m.Node]:
        self._agents.start()
        self._has_started = True
        nodes, file = len(self._agents.names), self._settings.program.file
        for node in range(nodes):
            env = {"ROOST_NODES": str(nodes), "ROOST_NODE_RANK": str(node)}
            if "TENSORFLOW_HOROVOD_SETUP" in os.environ:
                env |= magpie.node_variables(os.environ, self._agents.machines, node)
            self._agents.send(m.SetVariables(env), [node])
        self._use_checkpoints(self._checkpoints)
        return self._agents.ask(m.Survey(file, self._settings.post), m.Node)

    def _use_checkpoints(self, folder: str) -> None:
        replies = self._agents.ask(m.UseCheckpoints(folder or "."), m.Done)
        faults = {
            name: done.fault
            for name, done in zip(self._agents.names, replies, strict=True)
            if done.fault
        }
        if faults:
            lines = (f"{name}: {fault}" for name, fault in faults.items())
            unfit = {name: f"cannot make the checkpoint folder: {faults[name]}" for name in faults}
            raise NodeError(
                "\n".join([f"cannot make the checkpoint folder {folder}", *lines]), unfit
            )

    def _announce(self, plan: Plan) -> None:
        settings, limits = self._settings, self._limits
        rows = [*describe(plan, settings, self._agents), ("checkpoints", self._checkpoints)]
        if (left := limits.end - time.monotonic()) < _AS_GOOD_AS_NO_LIMIT:
            warning = f"{settings.warn_signal.name} {show_duration(limits.window)} before"
            rows.append(("time", f"{show_duration(left)} until {limits.cause}; {warning}"))
        console.say(f"roost train: {settings.program.kind}")
        console.say(*(f"  {label:<15}{text}" for label, text in rows))

    def _run_with_restarts(self, plan: Plan, layout: Layout) -> tuple[Ending, Launch]:
        settings, limits = self._settings, self._limits
        checkpoints, restarts = self._checkpoints, 0
        if settings.scale:  # No size may resume from where another finished.
            checkpoints = os.path.join(checkpoints, f"ranks-{layout.ranks}")
            console.say(f"roost train: measuring {count_of(layout.ranks, 'rank')}")
        while True:
            # A slow start may outlast a limit's warning, and a short job can then still finish.
            is_first = not restarts and layout == plan.layouts[0] and not limits.signalled
            if limits.cancelled or (time.monotonic() >= limits.warn_at and not is_first):
                raise CutShortError
            if not self._agents.all_connected:
                self._start_agents()
            if settings.scale:
                self._use_checkpoints(checkpoints)
            if checkpoints and (restarts or os.environ.get("ROOST_JOB_ATTEMPT", "1") != "1"):
                self._agents.send(m.RefreshCheckpoints(checkpoints))
            launch = Launch(self._agents, plan, layout, settings)
            ending = launch.run(restarts)
            if ending not in ("failure", "hung"):
                return ending, launch
            if restarts >= settings.max_restarts:
                self._note_lost_nodes()
                return ending, launch
            if node_health.has_bad_node(self._agents):
                console.command("error", "The ranks are not restarted, since a node is bad")
                return ending, launch
            restarts += 1
            console.say(f"roost train: restart {restarts} of {settings.max_restarts}")

    def tear_down(self, ending: Ending) -> bool:
        """Kill the ranks, run `--post` and dismiss the agents. Returns whether all went well."""
        went_well = self._has_started and self._kill_and_post(ending)
        self._agents.dismiss()
        return went_well

    def _kill_and_post(self, ending: Ending) -> bool:
        self._agents.heeds_cancellation = False
        with suppress(CutShortError):
            if not self._agents.all_connected:
                try:
                    self._start_agents()  # New agents clear up after those that were killed.
                except NodeError as error:
                    _report(error)
            self._agents.kill_ranks()
            if self._settings.scale:
                self._agents.send(m.SetVariables({"ROOST_CHECKPOINT_DIR": self._checkpoints}))
            status = {"ROOST_TRAIN_STATUS": _status(ending)}
            worked = [self._run_post(hook, status) for hook in self._settings.post]
            return all(worked)
        console.command("error", "The teardown was cut short")
        return False

    def _run_post(self, hook: str, env: dict[str, str]) -> bool:
        # It may overrun Roost's own limit. The others enforce themselves.
        headline = f"the --post hook failed: {hook}"
        try:
            self._agents.require(m.RunHook(hook, env), headline, self._agents.connected, math.inf)
        except NodeError as error:
            _report(error)
            self._note_lost_nodes()
            return False
        return True


def _status(ending: Ending) -> str:
    return "failure" if ending == "hung" else ending


def _report(error: RoostError) -> None:
    headline, _, detail = str(error).partition("\n")
    console.command("error", headline)
    console.quote(detail)


def _default_python(machines: Machines) -> str:
    if machines.container:
        return machines.container.python
    return "python" if shutil.which("python") else "python3"


def _limits(settings: Settings, machines: Machines) -> Limits:
    now, clock = time.monotonic(), time.time()
    ends = {}
    if machines.ends is not None:
        ends["Slurm's time limit"] = now + machines.ends - clock
    with suppress(KeyError, ValueError):
        ends["the job's timeout"] = now + float(os.environ["ROOST_DEADLINE"]) - clock
    if settings.time:
        ends[_OWN_LIMIT] = now + settings.time
    return Limits(ends, settings.warn_before, bool(settings.post), now)


def _requeue(settings: Settings, limits: Limits, request: Path | None, machines: Machines) -> None:
    reason = f"Training was stopped by {limits.cause}"
    if not settings.requeue:
        console.command("error", f"{reason}; with --requeue N it would resume")
    elif request and (limits.preempted or (machines.job and limits.cause != _OWN_LIMIT)):
        request.touch()
        restarts = int(os.environ.get("SLURM_RESTART_COUNT") or 0)
        if machines.is_within_slurm and restarts < settings.requeue and can_requeue():
            _tell_worker("requeued", reason)
            return
        console.command("error", reason)
    else:
        console.command(f"roost-requeue limit={settings.requeue}", reason)
    _tell_worker("stopped")


def _tell_worker(status: str, reason: str = "") -> None:
    """Say how training has ended. Until then, the worker takes a kill of this for a disruption."""
    console.command(f"roost-training-ended status={status}", reason)
