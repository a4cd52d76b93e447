from collections.abc import Iterator

from roost.check.engine.analysis.locations import expression_sites
from roost.check.engine.rule import Finding, Rule
from roost.check.engine.subject import Subject
from roost.errors import suggest
from roost.expressions.tree import access_path, walk


def check(subject: Subject) -> Iterator[Finding]:
    for node, site in expression_sites(subject):
        for expr in walk(node.tree):
            if subject.lacks_job(path := access_path(expr) or ()):
                others = [job.id for job in subject.jobs if job is not site.job]
                yield Finding(
                    subject.locate(node, expr.start, expr.end),
                    f'there is no job "{path[1]}", so this is always empty',
                    suggest(path[1], others) or "remove it",
                )


RULE = Rule(
    "unknown-job",
    "`needs`, or an expression, names a job that does not exist.",
    """GitHub refuses a file whose `needs` names no job. In an expression, `needs.NAME` for such a
job is null, and the run goes on with empty values. Both usually follow the renaming of a job.""",
    check,
)
