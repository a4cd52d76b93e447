"""`needs`, or an expression, names a job that does not exist.

GitHub refuses a file whose `needs` names no job. In an expression, `needs.NAME` for such a
job is null, and the run goes on with empty values. Both usually follow the renaming of a job.
"""

from roost.check.engine.analysis.locations import expression_locations
from roost.check.engine.parsed_file import ParsedFile
from roost.check.engine.rule import Finding, Findings
from roost.expressions.tree import Index, access_path, walk


def check(file: ParsedFile) -> Findings:
    ids = [job.id for job in file.jobs]
    for node, location in expression_locations(file):
        text = node.text.lower()
        for expr in walk(node.tree) if "needs" in text or "jobs" in text else ():
            if type(expr) is Index and file.lacks_job(path := access_path(expr) or ()):
                own = location.job.id if location.job else None
                yield Finding(
                    file.source.locate(node, expr.start, expr.end),
                    f'there is no job "{path[1]}", so this is always empty',
                    file.hints.suggest(path[1], ids, but=own) or "remove it",
                )
