"""Turns the names in $FOLDERS into a JSON list for a matrix, and refuses unknown ones."""

import json
import os
import sys
from pathlib import Path

known = sorted(script.parent.name for script in Path("models").glob("*/test_ci.sh"))
names = os.environ["FOLDERS"].replace(",", " ").split()
wanted = list(dict.fromkeys(name.removeprefix("models/").rstrip("/") for name in names))
unknown = [name for name in wanted if name not in known]
if unknown or not wanted:
    fault = f"Unknown example: {', '.join(unknown)}" if unknown else "No example was named"
    print(f"::error::{fault}. Choose from: {', '.join(known)}")
    sys.exit(1)
with open(os.environ["GITHUB_OUTPUT"], "a") as output:
    print(f"folders={json.dumps(wanted)}", file=output)
