"""Markdown tables of figures, ratios and targets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from comparison.systems.base import System
from comparison.systems.ours import Ours
from comparison.timing import Timing

Figures = Mapping[type[System], float]
_TIMES = "\N{MULTIPLICATION SIGN}"


def number(figure: float) -> str:
    """To three significant digits."""
    rounded = float(f"{figure:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def _lead(figures: Figures, other: type[System], unit: str) -> float:
    """Above 1, ours is the better."""
    ratio = figures[Ours] / figures[other]
    return ratio if unit.endswith("/s") else 1 / ratio


@dataclass(frozen=True)
class AtMost:
    most: float

    def text(self, unit: str) -> str:
        return f"{self.most:g} {unit}"

    def is_met(self, figures: Figures, unit: str) -> bool | None:
        return figures[Ours] <= self.most if Ours in figures else None


@dataclass(frozen=True)
class Lead:
    least: float
    over: type[System]

    def text(self, unit: str) -> str:
        return f"{self.least:g}{_TIMES} {self.over.name}"

    def is_met(self, figures: Figures, unit: str) -> bool | None:
        if not {Ours, self.over} <= figures.keys():
            return None
        return _lead(figures, self.over, unit) >= self.least


@dataclass(frozen=True)
class AtLeast:
    least: float

    def text(self, unit: str) -> str:
        return f"{number(self.least)} {unit}"

    def is_met(self, figures: Figures, unit: str) -> bool | None:
        return figures[Ours] >= self.least if Ours in figures else None


Target = AtMost | AtLeast | Lead
_VERDICTS = {True: "yes", False: "**no**", None: "not measured"}


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_head(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    print_row(*columns)
    print("|---" * len(columns) + "|")


class Table:
    def __init__(self, title: str, systems: Sequence[type[System]] = (Ours,)) -> None:
        self._systems = systems
        print_head(title, "Work", *(kind.name for kind in systems), "Target", "Met")

    def row(
        self,
        work: str,
        figures: Figures,
        unit: str,
        targets: Sequence[Target] = (),
        remarks: Mapping[type[System], str] | None = None,
    ) -> None:
        def cell(kind: type[System]) -> str:
            if kind not in figures:
                return ""
            text = f"{number(figures[kind])} {unit}"
            if kind is not Ours and Ours in figures:
                text += f" ({number(_lead(figures, kind, unit))}{_TIMES})"
            remark = (remarks or {}).get(kind)
            return f"{text}; {remark}" if remark else text

        wanted = "; ".join(target.text(unit) for target in targets)
        verdicts = "; ".join(_VERDICTS[target.is_met(figures, unit)] for target in targets)
        print_row(work, *map(cell, self._systems), wanted, verdicts)

    def timed_row(
        self, work: str, timings: Mapping[type[System], Timing], targets: Sequence[Target] = ()
    ) -> None:
        figures = {kind: timing.median_ms for kind, timing in timings.items()}
        remarks = {kind: timing.remark for kind, timing in timings.items()}
        self.row(work, figures, "ms", targets, remarks)
