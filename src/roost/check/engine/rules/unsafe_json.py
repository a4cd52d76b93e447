"""JSON for `fromJSON` is pasted together from a user's text.

`"[$names]"` is JSON only if the user typed the quotes and commas. Otherwise the job that
reads it fails, or gets keys of the user's choosing. Let a program do the quoting:

```sh
echo "matrix=$(jq -cn --arg d "$DIRS" '{directory: ($d | split(" "))}')" >> "$GITHUB_OUTPUT"
```
"""

from roost.check.engine.analysis.locations import expression_locations
from roost.check.engine.analysis.taint_flow import trace_taints
from roost.check.engine.parsed_file import ParsedFile
from roost.check.engine.rule import Finding, Findings
from roost.expressions.tree import Call, walk


def check(file: ParsedFile) -> Findings:
    reported = set()
    for node, location in expression_locations(file):
        for call in walk(node.tree) if "fromjson" in node.text.lower() else ():
            if not (isinstance(call, Call) and call.name == "fromjson" and call.arguments):
                continue
            taint = trace_taints(file).at(location.job, location.step).of(call.arguments[0])
            if not taint or not taint.is_pasted:
                continue
            reader = file.source.locate(node, call.start, call.end)
            if (span := taint.stored_at or reader) not in reported:
                reported.add(span)
                yield Finding(
                    span,
                    f"the JSON that fromJSON reads on line {reader.line} "
                    f"is pasted together from {taint.trail[0]}, unescaped",
                    "build it with jq --arg, or toJSON()",
                    "note" if taint.author == "caller" else "warning",
                )
