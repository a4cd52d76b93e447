"""Finds a partition, an account and a QOS with which Slurm takes this user's jobs."""

from collections.abc import Collection, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from roost.planning.legs import DEFAULT_TIMEOUT_MINUTES
from roost.planning.runners import Placement
from roost.slurm.cluster import Cluster, Partition, average_node
from roost.slurm.commands import SlurmFullError, objection_to
from roost.slurm.options import with_defaults
from roost.slurm.request import limits_on, make_request, named_options

_MOST_TRIES = 12  # in one partition
_TIMES = (int(DEFAULT_TIMEOUT_MINUTES), 240, 180, 120, 60, 30, 15, 10)  # to try, in minutes
_SHORT_MINUTES = 60  # A partition with no more is for debugging.
_UNNAMED = Partition("", True, None, range(1, 2), 0)  # where the site hides them all


class Offer(Struct, frozen=True):
    """A placement for a runner, and the most that its jobs can have."""

    placement: Placement
    most_gpus: int | None  # on one node
    most_nodes: int | None
    refusal: str  # Slurm's words, if it takes no job at all


def find_offer(
    cluster: Cluster, defaults: Mapping[str, str], queued: Collection[str], gpus: int
) -> Offer | None:
    """The first that Slurm takes, or else the likeliest. None if there are no such GPUs.

    `defaults` are the user's SBATCH_ variables. What they name is tried first. `queued` are the
    accounts under which the user has jobs now.
    """
    choices = [
        (partition, Placement("", "slurm", gpus, partition=partition.name, account=name, qos=qos))
        for partition in _by_preference(cluster, defaults.get("partition", ""), gpus)
        for name, qos in _accounts(cluster, partition, defaults)
    ]
    # AllowAccounts also admits the accounts below those it names, which only a real job shows.
    choices.sort(key=lambda choice: not _is_listed(choice[0], "AllowAccounts", choice[1].account))
    refused = None
    for partition, placement in choices:
        offer = _try(cluster, partition, placement, defaults, placement.account in queued)
        if not offer.refusal:
            return offer
        if gpus_of(cluster, partition) >= gpus:
            refused = refused or offer
    return refused


def gpus_of(cluster: Cluster, partition: Partition) -> int:
    """How many its largest node has."""
    nodes = cluster.nodes_in(partition.name) or [average_node(partition)]
    return max(sum(node.gpus.values()) for node in nodes)


def _by_preference(cluster: Cluster, named: str, gpus: int) -> Sequence[Partition]:
    def drawbacks(partition: Partition) -> tuple[bool, ...]:
        return (
            partition.settings.get("State", "UP") != "UP",
            partition.name not in named.split(","),
            partition.settings.get("Hidden") == "YES",
            not partition.is_default and (partition.max_minutes or 1e9) <= _SHORT_MINUTES,
            not gpus and gpus_of(cluster, partition) > 0,
            not partition.is_default,
        )

    # Where the site hides its nodes, only trying shows which have GPUs.
    fit = [p for p in cluster.partitions if not cluster.nodes or gpus_of(cluster, p) >= gpus]
    return sorted(fit, key=drawbacks) if cluster.partitions else [_UNNAMED]


def _accounts(
    cluster: Cluster, partition: Partition, defaults: Mapping[str, str]
) -> list[tuple[str, str]]:
    """Accounts and QOS to try in the partition: the user's choice, the default, the rest."""
    known = cluster.accounts
    names = [defaults.get("account", ""), known.default, *(a.account for a in known.associations)]
    pairs: list[tuple[str, str]] = []
    for name in filter(None, names):
        own = known.association(name, partition.name)
        levels = [defaults.get("qos", ""), *([own.default_qos, *own.qos] if own else [])]
        pairs += [(name, qos) for qos in list(filter(None, levels)) or [""]]
    pairs = list(dict.fromkeys(pairs)) or [("", defaults.get("qos", ""))]
    return sorted(pairs, key=lambda pair: bool(_bar(partition, *pair)))[:_MOST_TRIES]


def _is_listed(partition: Partition, setting: str, name: str) -> bool:
    """Whether one of its Allow lists has the name. An unknown name may be any."""
    return not name or bool({name, "ALL"} & set(partition.settings.get(setting, "ALL").split(",")))


def _bar(partition: Partition, account: str, qos: str) -> str:
    """The reason for which such a job would wait for ever, though Slurm took it."""
    denied = {kind: partition.settings.get(f"Deny{kind}", "-") for kind in ("Accounts", "Qos")}
    if account in denied["Accounts"].split(","):
        return "AccountNotAllowed"
    is_barred = qos in denied["Qos"].split(",") or not _is_listed(partition, "AllowQos", qos)
    return "QOSNotAllowed" if is_barred else ""


def _try(
    cluster: Cluster,
    partition: Partition,
    placement: Placement,
    defaults: Mapping[str, str],
    has_jobs: bool,
) -> Offer:
    asked = with_defaults(placement, defaults, has_timeout=True)
    needed = ("jobs", "minutes", "node", "cpu", "mem", *(["gres/gpu"] if placement.gpus else []))
    limits = [x for x in limits_on(named_options(asked)[0], cluster) if x.resource in needed]

    def most(resource: str, *own: int) -> int | None:
        allowed = [x.most for x in limits if x.resource == resource and "Mins" not in x.name]
        return min(filter(None, [*own, *allowed]), default=None)

    # Slurm takes a job that such a limit then holds for ever.
    closed = next((f"{limit.holder} has {limit.name}=0" for limit in limits if not limit.most), "")
    refusal = _bar(partition, placement.account, placement.qos) or closed
    try:
        if not (refusal := refusal or _refusal(asked, _TIMES[-1], cluster)):
            # Jobs learn a limit from Slurm's reasons, but not from a submit plugin's own words.
            minutes = next((m for m in _TIMES if not _refusal(asked, m, cluster)), _TIMES[-1])
            placement = replace(placement, max_minutes=minutes if minutes < _TIMES[0] else None)
    except SlurmFullError as error:
        refusal = "" if has_jobs else str(error)  # With no job queued, none may ever be.
    nodes = partition.nodes and min(partition.nodes, partition.job_nodes.stop - 1)
    return Offer(
        placement, most("gres/gpu", gpus_of(cluster, partition)), most("node", nodes), refusal
    )


def _refusal(placement: Placement, minutes: int, cluster: Cluster) -> str:
    request = make_request(placement, minutes, cluster, with_share=False)
    return objection_to([*request.arguments, *request.others])
