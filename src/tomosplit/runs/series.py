"""Many scans with one recipe, each to an output of its own. Whatever befalls one, the others go on."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import InputError, explain
from ..execution import cluster
from ..execution.isolation import each_isolated
from ..execution.progress import Progress, Update
from ..io import load_result
from ..io.outputs import check_spares, write_bytes
from ..io.results.compact import check_compact
from ..io.results.header import recipe_of
from ..io.results.saving import files_per_contrast
from ..io.scans.loading import input_files
from .agreement import Needs, needs_of, open_switches, with_corrections_of_any, with_one_calibration
from .batch import Order, digest, finished_header, fulfil

# Which of these a scan gives is known only once it has run.
CONTRASTS = ("attenuation", "delta", "dark_field", "electron_density")
# Training steps from the last scan's model, unless the recipe gives them. More adapt further, and take longer.
CARRIED_STEPS = 300
CARRIED = ("model", "steps")
CHECKING = "Checking the scans"


class Receipt(NamedTuple):
    """How one order went, and what to tell the user."""

    worked: bool
    lines: list[str]


def one_order_each(order: Order, carry_model: bool = False) -> list[Order]:
    """An order for each of the scans, with its name for {} in the output. Their folders are made.

    Before anything is written, it makes sure that no output is an input of any of the scans, or another output.
    With `carry_model`, each scan starts from the model of the last one before it that has a result.
    """
    if order.compact:
        check_compact(order.output, order.recipe.method)
    orders: list[Order] = []
    for scan in order.scans:
        output = Path(str(order.output).replace("{}", scan.absolute().stem))
        earlier = tuple(each.output for each in orders) * carry_model
        orders.append(replace(order, scans=(scan.absolute(),), output=output.absolute(), earlier=earlier))
    outputs = [path for each in orders for path in (each.output, *files_per_contrast(each.output, CONTRASTS))]
    # Letter case does not count, as on some file systems it cannot.
    if len({str(path.resolve()).casefold() for path in outputs}) < len(outputs):
        raise InputError(
            "Several scans would share one output. Put {} in its name, and give the scans different names."
        )
    inputs = [{*order.other_inputs, *_inputs(each)} for each in orders]
    check_spares([*outputs, *(_start_file(each) for each in orders if each.earlier)], set().union(*inputs))
    for each in orders:
        # A folder that cannot be made fails its own scan, with a message.
        with suppress(OSError):
            each.output.parent.mkdir(parents=True, exist_ok=True)
    settings = order.recipe.to_json(), order.description.given(), order.denoising, carry_model, order.compact
    return [replace(each, stamp=digest(sorted(own), *settings)) for each, own in zip(orders, inputs)]


def _inputs(order: Order) -> set[Path]:
    with suppress(InputError):
        return input_files(order.scans, order.described()[0])
    return input_files(order.scans, order.description)


def in_agreement(orders: Sequence[Order], progress: Progress, client: Any = None) -> tuple[list[Order], list[str]]:
    """The orders with the same corrections and one calibration, and what to tell the user of those."""
    if len(orders) < 2 or not open_switches(orders[0].recipe):
        return list(orders), []
    needs: list[Needs] = []

    def report(update: Update) -> None:
        progress(Update(CHECKING, len(needs) / len(orders)))

    if client:
        needs += cluster.each(client, needs_of, orders, CHECKING, progress, lambda _: Needs())
    else:
        for own in each_isolated(needs_of, orders, lambda _: Needs(), report):
            needs.append(own)
    corrected, corrections = with_corrections_of_any(orders, needs)
    calibrated, calibration = with_one_calibration(corrected, needs)
    return calibrated, corrections + calibration


def fulfil_each(orders: Sequence[Order], progress: Progress, client: Any = None) -> Iterator[Receipt]:
    """In order, here or on the workers of a Dask `client`."""
    if client:
        return cluster.each(client, _try_to_fulfil, orders, "Scans", progress, _killed)
    return each_isolated(_try_to_fulfil, orders, _killed, progress)


def _try_to_fulfil(order: Order, progress: Progress) -> Receipt:
    name = order.scans[0].name
    try:
        return Receipt(True, [f"{name}: {line}" for line in _bring_up_to_date(order, progress)])
    except Exception as error:
        return Receipt(False, [f"{name} failed: {explain(error)}"])


def _bring_up_to_date(order: Order, progress: Progress) -> list[str]:
    if header := finished_header(order):
        if recipe_of(header).without(CARRIED) == order.recipe.without(CARRIED):
            return [f"{order.output.name} is up to date."]
        if not order.overwrite:
            raise InputError(f"{order.output.name} lacks a correction that another scan needs. Allow overwriting.")
    if not (carried := _with_last_model(order)):
        return fulfil(order, progress)
    try:
        return fulfil(carried, progress)
    except InputError:
        return ["The last scan's model did not fit, so this one was trained anew.", *fulfil(order, progress)]


def _with_last_model(order: Order) -> Order | None:
    """The model is kept beside the output, so that the result's recipe can be run again."""
    last = next((path for path in reversed(order.earlier) if path.exists()), None)
    if last is None or not (model := load_result(last).model):
        return None
    file = _start_file(order)
    if not (file.exists() and file.read_bytes() == model):
        write_bytes(file, model, overwrite=True)
    return replace(order, recipe=order.recipe.changed(model=str(file), steps=order.recipe.steps or CARRIED_STEPS))


def _start_file(order: Order) -> Path:
    return order.output.with_name(f"{order.output.name}.start.safetensors")


def _killed(order: Order) -> Receipt:
    cause = "its process crashed or was killed, most likely for lack of memory. Bin the scan, or give it more memory."
    return Receipt(False, [f"{order.scans[0].name} failed: {cause}"])
