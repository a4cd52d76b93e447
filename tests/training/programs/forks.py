"""Imports the training libraries once, and then forks the ranks of each program that it is sent.

A line of input is a folder, and the variables of each rank. The reply is their exit codes.
"""

import json
import os
import runpy
import sys

import lightning  # noqa: F401
from transformers import GPT2LMHeadModel, Trainer  # noqa: F401


def become_rank(folder, variables):
    os.chdir(folder)
    os.environ.update(variables)
    log = os.open("log", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    for stream in (1, 2):
        os.dup2(log, stream)
    sys.argv = ["train.py"]
    if "ROOST_TRAIN_NODE" in variables:
        import roost_resume.training

        roost_resume.training._MOST_STEPS_BETWEEN_VOTES = 1  # so that a test can choose the step
    code = 1
    try:
        runpy.run_path("train.py", run_name="__main__")
        code = 0
    except SystemExit as error:
        code = error.code
    except Exception:
        sys.excepthook(*sys.exc_info())
    finally:
        sys.stdout.flush()
        os._exit(code)


for line in sys.stdin:
    folder, ranks = json.loads(line)
    pids = [os.fork() or become_rank(folder, variables) for variables in ranks]
    print(json.dumps([os.waitstatus_to_exitcode(os.waitpid(p, 0)[1]) for p in pids]), flush=True)
