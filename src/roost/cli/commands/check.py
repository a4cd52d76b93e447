"""`roost check`. The rules are imported only if no remembered report still holds."""

import argparse
import os
import sys

from roost.check.driver import memory
from roost.check.driver.disk import Disk


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="*", metavar="PATH", help="files or folders (default: this repository)")
    add("--format", choices=("text", "json", "sarif", "github"), default="text")
    add("--notes", action="store_true", help="also show advice; json and sarif always have it")
    add("--ignore", action="append", default=[], metavar="RULE", help="leave out a rule, or SC1234")
    add("--fix", action="store_true", help="make the safe repairs, and report what is left")
    add("--diff", action="store_true", help="print those repairs as a patch, and change nothing")
    add("--explain", nargs="?", const="", metavar="RULE", help="describe a rule, or list them all")
    add("--no-shellcheck", action="store_true", help="give scripts only the built-in checks")
    add("--no-cache", action="store_true", help="neither use nor keep earlier results")


def main(args: argparse.Namespace) -> int:
    if args.explain is not None:
        from roost.check.driver import manual

        print(manual.explain(args.explain) if args.explain else manual.listing(), end="")
        return 0
    in_color = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    options = [args.paths, args.format, args.notes, args.ignore, args.no_shellcheck, in_color]
    is_plain = not (args.no_cache or args.fix or args.diff)
    output = memory.recall(options) if is_plain else None
    if output is None:
        disk = Disk()
        output, is_repeatable = _check(args, disk, in_color)
        if is_plain and is_repeatable:
            memory.remember(options, disk, output)
    out, err, code = output
    print(out, end="", flush=True)
    print(err, end="", file=sys.stderr)
    return code


def _check(args: argparse.Namespace, disk: Disk, in_color: bool) -> tuple[memory.Output, bool]:
    import gc

    gc.disable()  # The run is short, and nearly all that it makes lives until the end.
    from roost.check.driver import formats
    from roost.check.driver.discovery import find_targets
    from roost.check.driver.survey import Survey

    targets = find_targets(args.paths, disk)
    follows = not args.paths or any(map(os.path.isdir, args.paths))
    survey = Survey(disk, not args.no_shellcheck, not args.no_cache, args.ignore)
    files = survey.check(targets, follows)
    notices = []
    if args.fix or args.diff:
        from roost.check.driver import fixing

        repairs = [(file, *fixing.repaired(file, survey)) for file in files]
        repairs = [repair for repair in repairs if repair[2]]
        if args.diff:
            patch = "".join(fixing.diff(file, content) for file, content, _ in repairs)
            return (patch, "", int(bool(patch))), False
        for file, content, count in repairs:
            fixing.write(file, content)
            notices.append(f"made {formats.counted(count, 'repair')} in {file.shown_path}")
        if repairs:
            survey = Survey(Disk(), not args.no_shellcheck, not args.no_cache, args.ignore)
            files = survey.check(targets, follows)

    problems = formats.problems_of(files)
    serious = [problem for problem in problems if problem.severity != "note"]
    shown = problems if args.notes else serious
    err = "".join(f"roost: {notice}\n" for notice in (*notices, *survey.notices))
    if args.format == "text":
        out = formats.as_text(shown, in_color) + formats.summary(files, args.notes) + "\n"
    elif args.format == "github":
        out = formats.as_github(shown)
    else:
        out = formats.as_json(problems) if args.format == "json" else formats.as_sarif(problems)
    return (out, err, int(bool(serious))), survey.is_repeatable
