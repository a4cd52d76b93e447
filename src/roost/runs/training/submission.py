"""The options of `roost train` that shape its run, and that its step has no use for."""

from msgspec import Struct

from roost.errors import RoostError
from roost.planning.runners import BackendName
from roost.training.request.sweep import Sweep

# Earlier releases let a job or an allocation pass over these, so they are no error there.
_TOLERATED = ("backend", "runner", "cpus", "mem", "partition")
OF_SLURM = ("partition", "account", "qos", "constraint", "sbatch")


class Submission(Struct, frozen=True):
    """The options, under their own names."""

    backend: BackendName | None = None
    runner: str = ""
    cpus: int | None = None
    mem: str = ""
    partition: str = ""
    account: str = ""
    qos: str = ""
    gpu_type: str = ""
    constraint: str = ""
    sbatch: tuple[str, ...] = ()
    image: str = ""
    name: str = ""
    freeze: bool = False
    sweep: Sweep = {}
    parallel: int | None = None
    detach: bool = False
    dry_run: bool = False

    @property
    def asks_slurm(self) -> bool:
        """Whether the options name anything that Slurm may not have."""
        return bool(self.flags((*OF_SLURM, "cpus", "mem", "gpu_type")))

    def flags(self, names: tuple[str, ...]) -> list[str]:
        """Those of the named options that were given, as they are written."""
        return [f"--{name.replace('_', '-')}" for name in names if getattr(self, name)]

    def check_inside(self, place: str, usable: tuple[str, ...] = ()) -> str:
        """Refuse what cannot apply in a job or an allocation. Returns a note on what is ignored."""
        unfit = tuple(name for name in self.__struct_fields__ if name not in _TOLERATED + usable)
        if refused := self.flags(unfit):
            hint = "it is for a training that roost train submits or starts itself"
            raise RoostError(f"{refused[0]} cannot be used inside {place}; {hint}")
        ignored = ", ".join(self.flags(tuple(name for name in _TOLERATED if name not in usable)))
        return ignored and f"ignoring {ignored}: inside {place}, training uses what that was given"
