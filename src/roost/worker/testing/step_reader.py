"""Reads one step's reports, or else its output, and adds them to the attempt's stored results."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from heapq import nlargest
from pathlib import PurePosixPath

from roost.ansi import printable
from roost.errors import RoostError
from roost.planning.preparation import PREPARATION
from roost.store.testing.results import SLOWEST_KEPT, Session, StoredResults
from roost.worker.runtime.job_context import JobContext
from roost.worker.runtime.step_process import StepProcess
from roost.worker.testing.cases import Cases
from roost.worker.testing.finder import Candidate, Finder
from roost.worker.testing.junit import BadReportError, read_report
from roost.worker.testing.node_ids import NodeIds, PythonFiles
from roost.worker.testing.pytest_log import PytestCall, calls_in

MAX_TESTS = 1_000_000  # of one job
_MOST_WARNINGS = 10  # for each step
_MOST_OTHER_XML = 200  # A folder with so many other XML files is a data set.


class StepReader:
    """Holds an attempt's results so far, which begin with those of its preparation."""

    def __init__(self, job: JobContext, finder: Finder) -> None:
        self._job, self._finder, spec = job, finder, job.spec
        self._stored = StoredResults(spec.record_folder)
        first = (
            spec.run.attempt(spec.key, PREPARATION) if spec.logged_before else spec.record_folder
        )
        earlier = StoredResults(first)
        self._results, self._times = earlier.results, earlier.read_times()
        self._seconds = dict(self._results.slowest)

    def read(
        self, process: StepProcess, step: str, files: list[Candidate], output: bytes, is_alone: bool
    ) -> None:
        """Without `is_alone`, another step is running, and may be half way through a report."""
        calls, masker, on_host = calls_in(output), process.log.masker, self._finder.on_host
        python_files = PythonFiles(self._finder.python_files, self._finder.tops())
        near = [*dict.fromkeys(on_host(call.root) for call in calls), on_host(process.cwd)]
        reports, reported = 0, set[PytestCall]()
        for file, cases in self._reports(process, files, python_files, near, is_alone):
            own_calls = [call for call in calls if _is_report_of(cases, call)]
            if calls and not (own_calls or file.root):
                continue  # Another job may write to the same path outside the job's folders.
            if any(call.has_rerun for call in own_calls):
                cases.retried |= cases.repeated  # pytest-rerunfailures lists a failed try so.
            self._add(cases.made_safe(masker), process)
            reported.update(own_calls)
            reports += 1
        for place, call in enumerate(calls):
            # A report that differs from the log has the last word, unless it is another tool's.
            lacks_report = len(calls) > reports or (call.has_header and not call.report)
            if lacks_report and call not in reported:
                ids = NodeIds(python_files, [on_host(process.cwd), on_host(call.root)])
                cases = call.cases.made_safe(masker, ids.of_printed)
                self._add_call(call, cases, f"{step} {place}")
                self._add(cases, process)
        if reports or calls:
            try:
                self._store()
            except OSError as error:
                process.log.warn(f"The results of the tests cannot be stored: {error.strerror}.")

    def hand_on(self) -> None:
        """Stores what a preparation knows, or what the job has from it."""
        if self._job.spec.is_preparation or self._results.slowest or self._results.failed:
            with suppress(OSError):
                self._store()

    def _reports(
        self,
        process: StepProcess,
        files: list[Candidate],
        python_files: PythonFiles,
        near: list[str],
        is_alone: bool,
    ) -> Iterator[tuple[Candidate, Cases]]:
        others, faults = Counter[str](), []
        for file in files:
            folder = os.path.dirname(file.path)
            is_in_data = others[folder] > _MOST_OTHER_XML and not file.looks_like_report
            if is_in_data or self._finder.came_by_git(file):
                continue
            ids = NodeIds(python_files, [*near, *map(str, PurePosixPath(file.path).parents)])
            try:
                with file.open() as opened:
                    cases = read_report(opened, os.fstat(opened.fileno()).st_size, ids)
            except (RoostError, OSError) as error:
                is_sure = isinstance(error, BadReportError) and error.is_surely_report
                if is_sure or file.looks_like_report:
                    faults.append((file, error.strerror if isinstance(error, OSError) else error))
                continue
            if cases is None:
                others[folder] += 1
            else:
                yield file, cases
        for file, fault in faults[:_MOST_WARNINGS] if is_alone else ():
            name = file.path.removeprefix(f"{self._job.spec.folders.workspace}/")
            name = " ".join(printable(name).split())
            process.log.warn(f"The test report {name} is ignored: {fault}.")
        if not is_alone:
            self._finder.look_again(file for file, _ in faults)

    def _add_call(self, call: PytestCall, cases: Cases, place: str) -> None:
        results = self._results
        if call.is_of_last_failed and call.is_whole and call.ran == len(results.failed):
            results.unsteady |= results.failed.keys() - cases.messages.keys()
        results.sessions[place] = Session(call.ran, call.is_whole, tuple(cases.messages))

    def _add(self, cases: Cases, process: StepProcess) -> None:
        results, times, new = self._results, self._times, cases.times
        if sum(len(t.passed) + len(t.failed) + len(t.skipped) for t in (times, new)) > MAX_TESTS:
            process.log.warn(f"Some tests are ignored: a job keeps at most {MAX_TESTS:,}.")
            return
        results.unsteady |= cases.retried
        results.unsteady |= times.passed.keys() & new.failed.keys()
        results.unsteady |= times.failed.keys() & new.passed.keys()
        results.failed |= cases.messages
        results.is_cut_short |= cases.is_cut_short
        times.passed |= new.passed
        times.failed |= new.failed
        times.skipped |= new.skipped
        for timed in (new.passed, new.failed, cases.durations):
            self._seconds |= {id: seconds for id, seconds in timed.items() if seconds is not None}

    def _store(self) -> None:
        results, seconds = self._results, self._seconds
        slowest = nlargest(SLOWEST_KEPT, seconds, key=seconds.__getitem__)
        results.slowest = {id: seconds[id] for id in slowest}
        results.trees = sorted({*results.trees, *self._job.trees})
        self._stored.write(results, self._times)


def _is_report_of(report: Cases, call: PytestCall) -> bool:
    """Whether a report tells of the same tests as a call's output does."""
    if not (counts := call.counts):
        return False
    fewest = counts["passed"] - counts["error"]  # A teardown's error takes a pass away.
    return (
        fewest <= len(report.times.passed) <= counts["passed"] + counts["xpassed"]
        and len(report.messages) <= counts["failed"] + counts["error"]
        and set(map(_last_name, report.messages)).issuperset(map(_last_name, call.cases.messages))
    )


def _last_name(id: str) -> str:
    """The function's or file's name, which a secret among the parameters does not change."""
    return id.partition("[")[0].rpartition("::")[2].rpartition("/")[2]
