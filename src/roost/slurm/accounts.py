"""This user's accounts and QOS, and the limits on them, as `sacctmgr` tells them."""

import os
import pwd
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from msgspec import Struct
from msgspec.structs import replace

from roost.slurm.commands import SlurmError, output_of, parse_minutes, parse_resources, rows

_SECONDS = 10  # Jobs can do without the answer, so they do not wait long for it.
_SHARED = ("MaxWall", "MaxTRES", "MaxTRESPerNode", "MaxTRESMins", "GrpWall", "GrpJobs", "GrpSubmit")
_SHARED_TOTALS = ("GrpTRES", "GrpTRESMins", "GrpTRESRunMins")
_ASSOCIATION_LIMITS = (*_SHARED, *_SHARED_TOTALS, "MaxJobs", "MaxSubmit")
_ASSOCIATION_FIELDS = (
    *("Cluster", "Account", "Partition", "ParentName", "QOS", "DefaultQOS"),
    *_ASSOCIATION_LIMITS,
)
_QOS_LIMITS = (
    *(*_SHARED, *_SHARED_TOTALS, "MaxTRESPU", "MaxTRESPA"),
    *("MaxJobsPU", "MaxJobsPA", "MaxSubmitPU", "MaxSubmitPA"),
)


class Limit(Struct, frozen=True):
    """The most that Slurm allows of something."""

    name: str  # sacctmgr's, such as MaxWall or GrpTRES
    resource: str  # "minutes", "jobs", or one of Slurm's: "cpu", "mem" in MB, "gres/gpu"
    most: int
    holder: str  # such as "the QOS normal"

    @property
    def kind(self) -> tuple[str, str]:
        """Of the limits of one kind, only the first holder's counts."""
        return re.sub(r"(?<=Jobs|bmit)P[UA]$", "", self.name), self.resource


class Qos(Struct, frozen=True):
    name: str
    limits: tuple[Limit, ...]
    overrides_partition: bool = False
    limit_factor: float = 1  # multiplies an association's limits on resources
    lifts_max_time: bool = False  # the partition's
    least: dict[str, int] = {}  # the resources that each job must ask for


class Association(Struct, frozen=True):
    """The user's right to one account, in one partition or in all."""

    account: str
    partition: str
    qos: tuple[str, ...]  # those that jobs may name
    default_qos: str  # empty if a job must name one
    limits: tuple[Limit, ...]  # with those of the accounts above it that the user may see


class Accounts(Struct, frozen=True):
    """Empty where the site keeps none, or does not tell."""

    default: str = ""
    associations: tuple[Association, ...] = ()
    qos: dict[str, Qos] = {}

    def association(self, account: str = "", partition: str = "") -> Association | None:
        """The one that a job gets. No account stands for the default one."""
        name = account.lower() or self.default
        found = {known.partition: known for known in self.associations if known.account == name}
        return found.get(partition.lower()) or found.get("")

    def job_qos(self, account: str, qos: str, partition: str) -> Qos | None:
        """The one that a job gets. No name stands for its association's default."""
        association = self.association(account, partition)
        return self.qos.get(qos.lower() or (association.default_qos if association else ""))

    def limits(self, account: str, qos: str, partition: str, partition_qos: str) -> list[Limit]:
        """The limits on a job. A partition's QOS overrides the job's, and both the account's."""
        association = self.association(account, partition)
        own = self.job_qos(account, qos, partition)
        holders = [found for found in (self.qos.get(partition_qos), own) if found]
        if own and own.overrides_partition:
            holders.reverse()
        factor = next((found.limit_factor for found in holders if found.limit_factor != 1), 1)
        scaled = [
            replace(limit, most=int(limit.most * factor)) if "TRES" in limit.name else limit
            for limit in (association.limits if association else ())
        ]
        limits: list[Limit] = []
        for group in (*(found.limits for found in holders), scaled):
            taken = {limit.kind for limit in limits}
            limits += [limit for limit in group if limit.kind not in taken]
        return limits


def read_accounts(cluster: str) -> Accounts:
    """Ask slurmdbd. `cluster` is this one's name, if that is known."""
    query = ["assoc", f"cluster={cluster}"] if cluster else ["assoc"]
    try:
        user = pwd.getpwuid(os.getuid()).pw_name
        with ThreadPoolExecutor() as pool:  # Each answer takes a while, and the first job waits.
            qos = pool.submit(_read_qos)
            users = pool.submit(_show, ["user", f"name={user}"], ["DefaultAccount"])
            own = pool.submit(_show, [*query, f"user={user}"], _ASSOCIATION_FIELDS)
            # sacctmgr shows what a user inherits, but not the limits that a whole account shares.
            accounts = pool.submit(_show, [*query, "user="], _ASSOCIATION_FIELDS)
        return Accounts(
            default=next((row["DefaultAccount"] for row in users.result()), ""),
            associations=_associations(own.result(), accounts.result()),
            qos={found.name: found for found in qos.result()},
        )
    except (SlurmError, KeyError):
        return Accounts()


def _read_qos() -> list[Qos]:
    return [
        Qos(
            name=row["Name"],
            # A relative QOS gives percentages.
            limits=_limits(
                row,
                [n for n in _QOS_LIMITS if "TRES" not in n or "Relative" not in row["Flags"]],
                f"the QOS {row['Name']}",
            ),
            overrides_partition="OverPartQOS" in row["Flags"],
            limit_factor=float(row["LimitFactor"] or 1),
            lifts_max_time="PartitionTimeLimit" in row["Flags"],
            least=parse_resources(row["MinTRES"]),
        )
        for row in _show(["qos"], ["Name", "Flags", "LimitFactor", "MinTRES", *_QOS_LIMITS])
    ]


def _associations(
    own: Sequence[dict[str, str]], of_accounts: Sequence[dict[str, str]]
) -> tuple[Association, ...]:
    if len(clusters := {row["Cluster"] for row in own}) != 1:
        return ()
    accounts = {row["Account"]: row for row in of_accounts if row["Cluster"] in clusters}
    shared = [name for name in _ASSOCIATION_LIMITS if name.startswith("Grp")]
    associations = []
    for row in own:
        name, qos = row["Account"], tuple(filter(None, row["QOS"].split(",")))
        limits = _limits(row, _ASSOCIATION_LIMITS, f"the account {name}")
        while above := accounts.get(name):
            limits += _limits(above, shared, f"the account {name}")
            name = above["ParentName"]
        usual = qos[0] if len(qos) == 1 else "normal" if "normal" in qos else ""
        associations.append(
            Association(row["Account"], row["Partition"], qos, row["DefaultQOS"] or usual, limits)
        )
    return tuple(associations)


def _show(query: Sequence[str], fields: Sequence[str]) -> list[dict[str, str]]:
    command = ["sacctmgr", "--noheader", "--parsable2", "show", *query]
    printed = output_of([*command, f"format={','.join(fields)}"], seconds=_SECONDS)
    return [dict(zip(fields, row, strict=True)) for row in rows(printed, len(fields))]


def _limits(row: dict[str, str], names: Sequence[str], holder: str) -> tuple[Limit, ...]:
    limits = []
    for name in names:
        if "TRES" in name:
            amounts = parse_resources(row[name])
        elif "Wall" in name:
            amounts = {} if (minutes := parse_minutes(row[name])) is None else {"minutes": minutes}
        else:
            amounts = {"jobs": int(row[name])} if row[name].isdecimal() else {}
        limits += [Limit(name, resource, most, holder) for resource, most in amounts.items()]
    return tuple(limits)
