"""Runs the programs of JavaScript and container actions. Containers' code is imported on need."""

from roost.worker.actions.inputs import input_variables
from roost.worker.actions.resolver import FoundAction
from roost.worker.runtime.step_process import StepProcess


def run_entry_point(
    call: StepProcess, found: FoundAction, entry: str, inputs: dict[str, str], is_main: bool
) -> None:
    if found.action.using == "docker":
        from roost.worker.containers.actions import run_container_action

        run_container_action(call, found, entry, inputs, is_main)
        return
    executor = call.site.executor
    if found.origin:
        executor.prepare_action(found.origin.repository.lower())
    script = executor.inside(found.folder / entry)
    call.run([executor.node(), script], call.site.workspace, input_variables(inputs, call.state))
