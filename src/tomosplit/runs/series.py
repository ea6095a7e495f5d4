"""Many scans with one recipe, each to an output of its own. Whatever befalls one, the others go on."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import InputError, explain
from ..execution import cluster
from ..execution.isolation import each_isolated
from ..execution.progress import Progress
from ..io.outputs import check_spares
from ..io.results.saving import files_per_contrast
from ..io.scans.loading import input_files
from .batch import Order, fulfil

# Which of these a scan gives is known only once it has run.
CONTRASTS = ("attenuation", "delta", "dark_field", "electron_density")


class Receipt(NamedTuple):
    """How one order went, and what to tell the user."""

    worked: bool
    lines: list[str]


def one_order_each(order: Order) -> list[Order]:
    """An order for each of the scans, with its name for {} in the output. Their folders are made.

    Before anything is written, it makes sure that no output is an input of any of the scans, or another output.
    """
    orders = []
    for scan in order.scans:
        output = Path(str(order.output).replace("{}", scan.absolute().stem))
        orders.append(replace(order, scans=(scan.absolute(),), output=output.absolute()))
    outputs = [path for each in orders for path in (each.output, *files_per_contrast(each.output, CONTRASTS))]
    # Letter case does not count, as on some file systems it cannot.
    if len({str(path.resolve()).casefold() for path in outputs}) < len(outputs):
        raise InputError(
            "Several scans would share one output. Put {} in its name, and give the scans different names."
        )
    check_spares(outputs, {*order.other_inputs, *(path for each in orders for path in _inputs(each))})
    for each in orders:
        # A folder that cannot be made fails its own scan, with a message.
        with suppress(OSError):
            each.output.parent.mkdir(parents=True, exist_ok=True)
    return orders


def _inputs(order: Order) -> set[Path]:
    with suppress(InputError):
        return input_files(order.scans, order.described()[0])
    return input_files(order.scans, order.description)


def fulfil_each(orders: Sequence[Order], progress: Progress, client: Any = None) -> Iterator[Receipt]:
    """In order, here or on the workers of a Dask `client`."""
    if client:
        return cluster.each(client, _try_to_fulfil, orders, "Scans", progress, _killed)
    return each_isolated(_try_to_fulfil, orders, _killed, progress)


def _try_to_fulfil(order: Order, progress: Progress) -> Receipt:
    name = order.scans[0].name
    try:
        return Receipt(True, [f"{name}: {line}" for line in fulfil(order, progress)])
    except Exception as error:
        return Receipt(False, [f"{name} failed: {explain(error)}"])


def _killed(order: Order) -> Receipt:
    cause = "its process crashed or was killed, most likely for lack of memory. Bin the scan, or give it more memory."
    return Receipt(False, [f"{order.scans[0].name} failed: {cause}"])
