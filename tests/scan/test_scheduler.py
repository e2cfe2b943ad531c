"""`TaskScheduler` on real worker processes, with tasks that are not file scans."""

import os
from dataclasses import dataclass
from functools import partial

import pytest

from lightanomaly.inference.bundle import load_bundle
from lightanomaly.scan.process_pool import ProcessScanExecutor
from lightanomaly.scan.scheduler import TaskScheduler
from lightanomaly.scan.task import ScanJob


@dataclass(frozen=True)
class CallTask:
    """Returns `function(argument)`, or the error message."""

    function: object
    argument: object
    input_paths = ()

    def run(self, job, should_continue):
        return self.function(self.argument)

    def create_failure(self, error_message):
        return error_message


def run_tasks(tasks, **executor_options):
    """Return the result of each of `tasks`, in order."""
    results = {}
    with ProcessScanExecutor(ScanJob(load_bundle()), 1, **executor_options) as executor:
        scheduler = TaskScheduler(executor)
        for index, task in enumerate(tasks):
            scheduler.add_task(task, partial(results.__setitem__, index))
        while not scheduler.is_idle:
            scheduler.poll_tasks()
    return [results[index] for index in range(len(tasks))]


def test_crashing_or_raising_task_fails_without_affecting_other_tasks():
    tasks = [CallTask(os._exit, 1), CallTask(int, "7"), CallTask(int, "seven")]
    crash_result, valid_result, exception_result = run_tasks(tasks)
    assert "died, twice" in crash_result
    assert valid_result == 7
    assert "ValueError" in exception_result


@pytest.mark.skipif(not hasattr(os, "nice"), reason="needs Unix priorities")
def test_background_workers_run_at_lower_priority():
    assert run_tasks([CallTask(os.nice, 0)], is_background=True) == [min(19, os.nice(0) + 10)]
