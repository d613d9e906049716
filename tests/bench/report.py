"""Targets, and the Markdown tables that hold figures against them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

VERDICT_COLUMNS = ["target", "result"]


@dataclass(frozen=True)
class Target:
    bound: float
    is_ceiling: bool

    def __str__(self) -> str:
        return f"{'at most' if self.is_ceiling else 'at least'} {self.bound:,g}"

    def is_met(self, value: float) -> bool:
        return value <= self.bound if self.is_ceiling else value >= self.bound


def at_least(bound: float) -> Target:
    return Target(bound, is_ceiling=False)


def at_most(bound: float) -> Target:
    return Target(bound, is_ceiling=True)


def verdict(value: float, target: Target | None) -> list[str]:
    """The cells under VERDICT_COLUMNS."""
    if target is None:
        return ["", ""]
    return [str(target), "met" if target.is_met(value) else "**missed**"]


def figure(value: float) -> str:
    decimals = 0 if value >= 100 else 1 if value >= 10 else 2 if value >= 1 else 3
    return f"{value:,.{decimals}f}"


@dataclass
class Table:
    caption: str
    columns: Sequence[str]
    rows: list[list[str]] = field(default_factory=list)

    def add(self, *cells: str | float) -> None:
        row = [cell if isinstance(cell, str) else figure(cell) for cell in cells]
        self.rows.append(row + [""] * (len(self.columns) - len(row)))

    def __str__(self) -> str:
        widths = [max(map(len, column)) for column in zip(self.columns, *self.rows)]
        lines = [self.columns, ["-" * width for width in widths], *self.rows]
        text = "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
        return f"{self.caption}\n\n{text}"
