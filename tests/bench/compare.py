"""Runs cases in turns, and compares what a decision costs the server in each."""

import functools
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass

from .lab import Lab
from .load import Load, Tally, fill
from .report import VERDICT_COLUMNS, Table, Target, verdict
from .servers import Daemon, Server, Service, redis_8_8
from .traffic import CLIENT_TOKEN, INCREX

QUICK_ROUND_S = 0.1
SCRAPE_INTERVAL_S = 1.0


@dataclass(frozen=True)
class Figures:
    cpu_us: float
    per_second: float
    p99_us: float

    @classmethod
    def of(cls, tally: Tally) -> "Figures":
        cpu_us = tally.cpu_ns / tally.decisions / 1000
        return cls(cpu_us, tally.decisions / tally.seconds, tally.p99_us)


RATIOS: dict[str, Callable[[Figures, Figures], float]] = {
    "speed": lambda ours, theirs: theirs.cpu_us / ours.cpu_us,
    "cost": lambda ours, theirs: ours.cpu_us / theirs.cpu_us,
    "p99": lambda ours, theirs: ours.p99_us / theirs.p99_us,
}


@dataclass(frozen=True)
class Versus:
    ratio: str  # A key of RATIOS.
    other: str  # Another case's name.
    target: Target | None = None


@dataclass(frozen=True)
class Case:
    name: str
    load: Load
    versus: Sequence[Versus] = ()
    server: Server = Daemon()
    warm: Load | None = None  # Fills the table, where the case's own request would not.
    scraped: bool = False

    def warm_up(self, lab: Lab, service: Service) -> None:
        own = fill(self.load.request, self.load.users, denied=self.load.denied)
        (self.warm or own).run(lab, service)

    def play_round(self, lab: Lab, service: Service, seconds: float) -> Tally:
        if self.load.once:
            # A single pass uses its buckets up.
            self.warm_up(lab, service)
            return self.load.run(lab, service)
        if self.scraped:
            return self.load.run(lab, service, during=lambda: scrape(service, seconds))
        return self.load.run(lab, service, seconds)


def scrape(service: Service, seconds: float) -> None:
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        time.sleep(min(left, SCRAPE_INTERVAL_S))
        service.call("/metrics", token=CLIENT_TOKEN)


@dataclass(frozen=True)
class Comparison:
    """Each case has a server of its own. Speed is decisions per CPU second; cost is its inverse."""

    caption: str
    cases: Sequence[Case]
    rounds: int = 15
    seconds: float = 0.4

    def __call__(self, lab: Lab) -> Table:
        cases = [case for case in self.cases if case.load.request != INCREX or redis_8_8()]
        seconds = QUICK_ROUND_S if lab.quick else self.seconds
        trials = []
        for case in cases:
            service = case.server(lab)
            case.warm_up(lab, service)
            trials.append(functools.partial(case.play_round, lab, service, seconds))
        samples = zip(cases, lab.rounds(trials, self.rounds))
        return self.tabulate(
            {case.name: list(map(Figures.of, tallies)) for case, tallies in samples}
        )

    def tabulate(self, figures: dict[str, list[Figures]]) -> Table:
        """Ratios are taken within each round, so that the machine's drift cancels out."""
        columns = ["case", "CPU µs each", "per second", "p99 µs", "compared", "ratio"]
        table = Table(self.caption, columns + VERDICT_COLUMNS)
        for case in self.cases:
            if case.name not in figures:
                table.add(case.name, "needs Redis 8.8")
                continue
            ours = figures[case.name]
            medians = [statistics.median(column) for column in zip(*map(astuple, ours))]
            lead: list[str | float] = [case.name, *medians]
            rivals = [versus for versus in case.versus if versus.other in figures]
            if not rivals:
                table.add(*lead)
            for versus in rivals:
                ratio = statistics.median(map(RATIOS[versus.ratio], ours, figures[versus.other]))
                compared = f"{versus.ratio} over {versus.other}"
                table.add(*lead, compared, ratio, *verdict(ratio, versus.target))
                lead = [""] * len(lead)
        return table
