"""What the benchmarks share: fair timing, memory, and a figure beside its baseline and target."""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import psutil


class CannotRun(Exception):
    """This machine lacks what a benchmark needs."""


@dataclass(frozen=True)
class Figure:
    """With a baseline, the target bounds `value / baseline`; without, the value itself."""

    name: str
    value: float
    unit: str
    baseline: float | None = None
    baseline_name: str = "baseline"
    at_most: float | None = None
    at_least: float | None = None

    @property
    def judged(self) -> float:
        return self.value if self.baseline is None else self.value / self.baseline

    @property
    def meets_target(self) -> bool:
        too_high = self.at_most is not None and self.judged > self.at_most
        too_low = self.at_least is not None and self.judged < self.at_least
        return not (too_high or too_low)

    def __str__(self) -> str:
        line, unit = f"{self.name}: {_spell(self.value)} {self.unit}", self.unit
        if self.baseline is not None:
            line += f", {self.judged:.2f} times {self.baseline_name}"
            line += f" ({_spell(self.baseline)} {self.unit})"
            unit = "times"
        for bound, words in ((self.at_most, "at most"), (self.at_least, "at least")):
            if bound is not None:
                verdict = "met" if self.meets_target else "MISSED"
                line += f"; target {words} {bound:g} {unit}: {verdict}"
        return line


def _spell(number: float) -> str:
    return f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}"


def interleaved(
    trials: Mapping[str, Callable[[], float]], *, repeats: int, warm_up: int = 1
) -> dict[str, float]:
    """The median of each trial. They take turns, so a noisy moment falls on all of them alike."""
    samples: dict[str, list[float]] = {name: [] for name in trials}
    order = list(trials)
    for _ in range(warm_up + repeats):
        for name in order:
            samples[name].append(trials[name]())
        order.reverse()  # none always runs in another's wake
    return {name: statistics.median(values[warm_up:]) for name, values in samples.items()}


def timed(action: Callable[[], object]) -> Callable[[], float]:
    """A trial that gives the milliseconds which `action` took."""

    def trial() -> float:
        started = time.perf_counter()
        action()
        return 1000 * (time.perf_counter() - started)

    return trial


def pss_megabytes(pid: int | None, *, descendants: bool = True) -> float:
    """Memory with shared pages divided among their users, so that processes add up."""
    assert pid is not None, "the process has exited"
    top = psutil.Process(pid)
    tree = [top, *top.children(recursive=True)] if descendants else [top]
    return sum(process.memory_full_info().pss for process in tree) / 1e6
