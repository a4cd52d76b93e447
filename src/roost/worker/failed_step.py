"""What `roost shell` needs in order to stand where a step failed."""

from collections.abc import Mapping

from msgspec import Struct

from roost.worker.runtime.step_process import StepProcess


class FailedStep(Struct, frozen=True):
    name: str
    cwd: str
    env: dict[str, str]  # masked
    path: list[str]
    secrets: dict[str, str]  # variable -> the secret that was its whole value


def describe_failure(name: str, call: StepProcess, secrets: Mapping[str, str]) -> FailedStep:
    mask, env = call.log.masker.mask_text, call.environment()
    by_value = {value: secret for secret, value in secrets.items() if value}
    return FailedStep(
        name=mask(name),
        cwd=mask(call.cwd or call.site.workspace),
        env={mask(key): mask(value) for key, value in env.items()},
        path=list(map(mask, call.exports.path)),
        secrets={key: by_value[value] for key, value in env.items() if value in by_value},
    )
