"""The parts that a table is declared with. Changes are to its config, by dotted key."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jaxraw.errors import unknown

type Changes = Mapping[str, Any]
type Where = Mapping[str, Any]  # fields of a record, and its `study`; a tuple lists alternatives


@dataclass(frozen=True, eq=False)
class Row:
    label: str
    changes: Changes = field(default_factory=dict)
    each: tuple[str, ...] = ()  # it has a model for each of these patterns, and no others
    trained_with: Changes = field(default_factory=dict)  # what differs in training from scoring
    inputs: Mapping[str, Changes] = field(default_factory=dict)  # keys that name a cell's model
    untrained: bool = False
    supplied: bool = False  # the user brings its model
    extra: tuple[str, ...] = ()  # a module that it needs, and the extra that has it
    notes: tuple[str, ...] = ()
    config: str = ""  # a user's own, in place of the table's


@dataclass(frozen=True, eq=False)
class Column:
    label: str
    changes: Changes
    where: Where  # several records that match are averaged
    published: str = ""  # the paper's name for it, if that is not the label


@dataclass(frozen=True, eq=False)
class Panel:
    """The rows and columns once over, for some metrics."""

    title: str
    metrics: tuple[str, ...]
    where: Where = field(default_factory=dict)
    published: str = ""  # the part of the paper's table that is measured alike
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Table:
    title: str
    job: str  # the shipped config
    data: str  # the name of the paper's data
    rows: Sequence[Row]
    columns: Callable[[Sequence[str], str], Sequence[Column]]  # of all sensors and the held-out one
    panels: Sequence[Panel]
    changes: Changes = field(default_factory=dict)  # which the user's may override
    presets: Mapping[str, str] = field(default_factory=dict)  # that stand for others here
    published_for: Changes = field(default_factory=dict)  # what the paper's figures assume
    captures: bool = False  # it runs on the user's own
    modes: Mapping[str, Where] = field(default_factory=dict)  # each row is listed once for each
    costs: tuple[str, ...] = ()  # size, flops
    paired: bool = False  # the other rows are also given as differences from the first
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Request:
    """What the user asks for."""

    name: str  # NAME[:preset]
    workdir: Path
    changes: Changes = field(default_factory=dict)
    seeds: int | Sequence[int] = 1  # or how many, from the config's on
    rows: Sequence[str] = ()
    columns: Sequence[str] = ()
    added: Sequence[str] = ()  # configs
    supplied: Path | None = None  # a saved model


def words(label: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W\d_]+|\d+", label.casefold()))


def select[Item: (Row, Column)](
    kind: str, items: Sequence[Item], terms: Sequence[str]
) -> list[Item]:
    """For each term, the item of that label, or else all whose label has the term's words."""
    chosen = []
    for term in terms:
        wanted = words(term)
        found = [item for item in items if words(item.label) == wanted] or [
            item for item in items if wanted and set(wanted) <= set(words(item.label))
        ]
        if not found:
            raise unknown(kind, term, [item.label for item in items])
        chosen += found
    return [item for item in items if item in chosen or not terms]
