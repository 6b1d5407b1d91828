# SPDX-License-Identifier: GPL-2.0-only
"""Turns a program's output and status into counts."""

import re
from dataclasses import dataclass, field
from pathlib import Path

RESULT = re.compile(r"^(not )?ok \d+ *-? *(.*?)(?: *# *(SKIP)\b *(.*))?$", re.MULTILINE | re.IGNORECASE)
PLAN = re.compile(r"^1\.\.(\d+)", re.MULTILINE)
# An example has no TAP: it passes with 0, and says with this that the machine lacks something.
EXAMPLE_SKIPPED = 77


@dataclass
class Counts:
    passed: int = 0
    skipped: int = 0
    failures: list[str] = field(default_factory=list)

    def add(self, other: "Counts") -> None:
        self.passed += other.passed
        self.skipped += other.skipped
        self.failures += other.failures

    def __str__(self) -> str:
        return f"{self.passed} passed, {len(self.failures)} failed, {self.skipped} skipped"


def applies(condition: str, tags: set[str]) -> bool:
    """'a b, !c' holds where there are both a and b, or there is no c."""
    return any(
        all((word.lstrip("!") in tags) != word.startswith("!") for word in choice.split())
        for choice in condition.split(",")
    )


def expected_skips(tags: set[str]) -> list[re.Pattern[str]]:
    patterns = []
    for path in sorted(Path().glob("tests/*/*.skips")):
        for number, line in enumerate(path.read_text().splitlines(), 1):
            if line.startswith("#") or not line.strip():
                continue
            condition, _, pattern = line.partition(":")
            if not pattern.strip():
                raise SystemExit(f"{path}:{number}: a line is 'TAGS: PATTERN'")
            if applies(condition, tags):
                patterns.append(re.compile(pattern.strip(), re.IGNORECASE))
    return patterns


def judge(name: str, output: str, status: int, may_skip: list[re.Pattern[str]]) -> Counts:
    counts = Counts()

    def skip(what: str) -> None:
        if any(pattern.search(what) for pattern in may_skip):
            counts.skipped += 1
        else:
            counts.failures.append(f"{what} (a skip that is not expected here)")

    if name.startswith("examples/"):
        if status == EXAMPLE_SKIPPED:
            skip(f"{name}: " + output.strip().rpartition("\n")[2])
            return counts
        counts.passed = int(status == 0)
    else:
        results = RESULT.findall(output)
        for failed, test, skipped, reason in results:
            if failed:
                counts.failures.append(f"{name} {test}")
            elif skipped:
                skip(f"{name} {test}: {reason}")
            else:
                counts.passed += 1
        plan = PLAN.search(output)
        if status == 0 and not (results and plan and int(plan[1]) == len(results)):
            counts.failures.append(f"{name} ran {len(results)} tests of {plan[1] if plan else 'no plan'}")
    if status == 124:
        counts.failures.append(f"{name} timed out")
    elif status != 0 and not counts.failures:
        counts.failures.append(f"{name} ended with status {status}")
    return counts
