"""The rules in words: for `--explain`, and for the manual's page of them.

`python -m roost.check.driver.manual > docs/rules.md` writes that page.
"""

from roost.check.engine.catalog import RULES
from roost.errors import RoostError, suggest


def explain(name: str) -> str:
    if name not in RULES:
        raise RoostError(f'there is no rule "{name}"; {suggest(name, RULES)}')
    return f"{name}: {RULES[name].summary}\n\n{RULES[name].explanation}\n"


def listing() -> str:
    width = max(map(len, RULES))
    return "".join(f"{rule.name:{width}}  {rule.summary}\n" for rule in RULES.values())


def page() -> str:
    rows = (
        f"| [`{rule.name}`](#{rule.name}) | {rule.summary} | {'yes' if rule.repairs else ''} |"
        for rule in RULES.values()
    )
    sections = (
        f"\n## {rule.name}\n\n{rule.summary}\n\n{rule.explanation}" for rule in RULES.values()
    )
    head = (
        "<!-- Generated: python -m roost.check.driver.manual > docs/rules.md -->",
        "# Rules\n",
        "What [`roost check`](checks.md) looks for. `--explain RULE` prints an entry.\n",
        "| Rule | Reports | `--fix` |\n|---|---|---|",
    )
    return "\n".join((*head, *rows, *sections)) + "\n"


if __name__ == "__main__":
    print(page(), end="")
