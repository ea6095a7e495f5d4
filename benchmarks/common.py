"""What the benchmarks share. Each prints Markdown tables, and exits with 1 if it misses a target."""

import argparse
import subprocess
import sys
import time

import numpy as np

missed = []


def timed(function, *arguments, **settings):
    start = time.perf_counter()
    return function(*arguments, **settings), time.perf_counter() - start


def fastest(function, repeats=3):
    return min(timed(function)[1] for _ in range(repeats))


def command(*arguments):
    subprocess.run([sys.executable, "-m", "tomosplit", *map(str, arguments)], check=True, capture_output=True)


def table(title, *columns):
    print(f"\n### {title}\n\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|", flush=True)


def row(*cells):
    print(
        f"| {' | '.join(f'{cell:.3g}' if isinstance(cell, float | np.floating) else str(cell) for cell in cells)} |",
        flush=True,
    )


def target(name, value, low=-np.inf, high=np.inf):
    """A row of name, value and target."""
    met = low <= value <= high
    missed.extend([] if met else [name])
    row(
        name,
        float(value),
        (f"at least {low:g}" if high == np.inf else f"at most {high:g}") + ("" if met else ": missed"),
    )


def grid_of(phantom):
    return {"size": phantom.grid.size, "voxel_size_mm": phantom.grid.voxel_mm}


def main(*sections, full=None):
    """Run the sections that the command line names, or all. `full` describes a --full switch that they take."""
    parser = argparse.ArgumentParser()
    parser.add_argument("sections", nargs="*", help=", ".join(section.__name__ for section in sections))
    if full:
        parser.add_argument("--full", action="store_true", help=full)
    arguments = parser.parse_args()
    for section in sections:
        if section.__name__ in arguments.sections or not arguments.sections:
            section(*[arguments.full] if full else [])
    sys.exit(f"Missed: {'; '.join(missed)}" if missed else 0)
