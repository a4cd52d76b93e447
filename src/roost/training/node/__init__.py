"""What runs on each node, in the user's Python: 3.9 or later, standard library only."""

import os

START = os.path.join(os.path.dirname(os.path.dirname(__file__)), "start.py")
