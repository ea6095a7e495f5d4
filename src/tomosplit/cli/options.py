"""Options that derive from the recipe and the description."""

from collections.abc import Callable, Container
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from ..description import Description
from ..recipe import Recipe, Settings

if TYPE_CHECKING:
    from ..io.results.replay import Replay

F = TypeVar("F", bound=Callable[..., Any])
PATH = click.Path(path_type=Path)
RECONSTRUCTION = ("selection", "grid", "axis", "corrections", "response", "grating", "device")

STACK_SETTINGS = {item.name for item in Description.settings("stack")}

scans = click.argument("scans", nargs=-1, required=True, type=PATH)
overwrite = click.option("--overwrite", is_flag=True, help="Replace an output that exists.")
recipe_file = click.option(
    "--recipe", type=PATH, help="Settings from a JSON file, or from a result with what was said of its scan."
)
scanner = click.option("--scanner", metavar="NAME", help="Describe the file as saved by info --save-scanner.")


def options_for(settings: type[Settings], *groups: str, without: Container[str] = ()) -> Callable[[F], F]:
    """An option that was not typed is None, so that it leaves a recipe's or a file's value alone."""

    def decorate(command: F) -> F:
        for item in reversed(settings.settings(*groups)):
            if item.name in without:
                continue
            has_default = item.default is not None and item.kind is not bool
            shown = f"{item.description} Default: {item.default}." if has_default else item.description
            name = f"--{item.option}/--no-{item.option}" if item.kind is bool else f"--{item.option}"
            kind = click.Choice(item.choices, case_sensitive=False) if item.choices else item.kind
            command = click.option(name, item.name, type=kind, default=None, help=shown)(command)
        return command

    return decorate


def typed(settings: type[Settings], values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name in settings.model_fields and value is not None}


def description_from(values: dict[str, Any]) -> Description:
    from ..io.scans.loading import described

    return described(values.get("scanner"), **typed(Description, values))


def replay_from(file: Path | None) -> "Replay | None":
    from ..io import load_replay

    return load_replay(file) if file else None


def recipe_from(file: Path | None, values: dict[str, Any]) -> Recipe:
    from ..io import load_recipe

    recipe = load_recipe(file) if file else Recipe()
    if values.get("corrections") is not None:
        recipe = recipe.with_corrections(values["corrections"])
    return recipe.changed(**typed(Recipe, values))
