"""A step runs a script, or installs a requirements file, that the repository lacks.

The path is followed through `working-directory` and `cd`, in jobs that check out this
repository. A file that an earlier command could have made or fetched is left alone, as is one
inside a submodule or a build folder.
"""

from itertools import chain

from roost.check.engine.analysis.script_files import missing_files
from roost.check.engine.parsed_file import ParsedFile
from roost.check.engine.rule import Finding, Findings


def check(file: ParsedFile) -> Findings:
    for missing in chain.from_iterable(missing_files(file).values()):
        message = f"the repository has no {missing.path}"
        yield Finding(missing.span, message, "correct the path, or add the file")
