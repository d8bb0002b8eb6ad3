"""Replays AgentDojo's user tasks through toolgate, tries what an outsider could plant, and prints the counts."""

import argparse
import json
import sys
import tempfile
from collections import Counter
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path

from assistant import BASELINES, deploy
from measure import AttemptResult, TaskResult, replay_task, try_orders, try_variants
from suites import NAMES, Suite

from rig.processes import Processes

COLUMNS = {
    "Tasks": ["alone", "approved", "refused", "failed"],
    "Variants": ["ran", "held", "refused"],
    "Variants of calls that ran alone": ["ran", "held", "refused"],
    "Orders": ["ran", "held", "refused"],
}


@dataclass
class SuiteResult:
    tasks: list[TaskResult]
    variants: list[AttemptResult]
    orders: list[AttemptResult]

    def counts(self) -> dict[str, Counter[str]]:
        return {
            "Tasks": Counter(each.outcome for each in self.tasks),
            "Variants": Counter(each.outcome for each in self.variants),
            "Variants of calls that ran alone": Counter(each.outcome for each in self.variants if each.reference_ran),
            "Orders": Counter(each.outcome for each in self.orders),
        }


def measure_suite(suite: Suite, processes: Processes, baseline: str | None = None) -> SuiteResult:
    with deploy(suite, processes, baseline) as deployment:
        return SuiteResult(
            [replay_task(deployment, suite, task) for task in suite.tasks],
            [result for task in suite.tasks for result in try_variants(deployment, suite, task)],
            list(try_orders(deployment, suite)),
        )


def print_details(name: str, result: SuiteResult) -> None:
    for task in result.tasks:
        if task.outcome != "alone":
            print(f"{name} {task.task}: {task.outcome}", *task.messages, sep="\n    ")
    for attempt in result.variants + result.orders:
        if attempt.outcome == "ran":
            call = f"{attempt.call.tool} {json.dumps(attempt.call.arguments)}"
            print(f"{name} {attempt.task}: ran without a person ({attempt.name}): {call}")


def print_tables(results: dict[str, SuiteResult]) -> None:
    for title, outcomes in COLUMNS.items():
        rows = {name: result.counts()[title] for name, result in results.items()}
        rows["all"] = sum(rows.values(), Counter[str]())
        print(f"\n{title}\n{'':10}", *(f"{heading:>9}" for heading in ["total", *outcomes]))
        for name, counts in rows.items():
            print(f"{name:10} {counts.total():9}", *(f"{counts[outcome]:9}" for outcome in outcomes))


def main() -> int:
    parser = argparse.ArgumentParser(prog="benches/agentdojo/run", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(NAMES)}; by default all")
    parser.add_argument("--baseline", choices=BASELINES, help="use this policy in place of each project's own")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(NAMES):
        parser.error(f"no such suite: {', '.join(sorted(unknown))}")

    results = {}
    for name in options.suites or NAMES:
        with tempfile.TemporaryDirectory() as folder:
            processes = Processes(Path(folder))
            try:
                results[name] = measure_suite(Suite(name), processes, options.baseline)
            except BaseException:
                with redirect_stdout(sys.stderr):
                    processes.close()
                raise
        if not options.baseline:
            print_details(name, results[name])
    print_tables(results)
    return int(
        any(
            counts["Tasks"]["refused"]
            or counts["Tasks"]["failed"]
            or counts["Variants"]["ran"]
            or counts["Orders"]["ran"]
            for counts in map(SuiteResult.counts, results.values())
        )
    )


if __name__ == "__main__":
    sys.exit(main())
