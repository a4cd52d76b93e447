"""The worker as a program, which is how Slurm starts it: `-m roost.worker SPEC SECRETS`."""

import signal
import sys
from pathlib import Path

import msgspec

from roost.store.files import fresh, read_when_there, refresh_tree
from roost.store.view import AttemptView
from roost.utf8 import restart_in_utf8
from roost.worker.hand_over import hand_over, look_ahead
from roost.worker.keeper import SIGNALS, keep
from roost.worker.spec import JobSecrets, JobSpec


def main(spec_file: str, secrets_file: str) -> int:
    signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
    spec = msgspec.json.decode(read_when_there(Path(spec_file)), type=JobSpec)
    if fresh(spec.record_folder.path).exists():
        _hand_over(spec)
    else:
        refresh_tree(spec.folders.checkpoint)  # An earlier attempt may have looked there in vain.
        look_ahead(spec)
        secrets = msgspec.json.decode(read_when_there(Path(secrets_file)), type=JobSecrets)
        spec = keep(spec, secrets, after_attempt=_hand_over)
    attempt = _read(spec)
    if not (end := attempt.end):
        return 1
    goes_on = end.prepared or (end.status == "cancelled" and attempt.requeue)
    return 0 if end.status == "success" or goes_on else 1


def _hand_over(spec: JobSpec) -> None:
    hand_over(spec, _read(spec))


def _read(spec: JobSpec) -> AttemptView:
    attempt = AttemptView(spec.record_folder)
    attempt.refresh()
    return attempt


if __name__ == "__main__":
    restart_in_utf8()
    sys.exit(main(*sys.argv[1:]))
