"""A bar with the time left, for long work. It shows only on a terminal."""

from typing import Any

from tqdm import tqdm

SECONDS_BEFORE_SHOWN = 2
LOOK = "{desc} {percentage:3.0f}%|{bar:30}| {n:,}/{total:,} {unit}, {remaining} left"


def bar(label: str, total: int, unit: str) -> "tqdm[Any]":
    return tqdm(
        desc=label,
        total=total,
        unit=unit,
        bar_format=LOOK,
        delay=SECONDS_BEFORE_SHOWN,
        smoothing=0,
        leave=False,
        disable=None if total > 1 else True,
    )
