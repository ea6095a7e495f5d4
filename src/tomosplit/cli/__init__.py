"""The command line. Each command imports what it needs when it runs, so that help is quick."""

import sys
from pathlib import Path
from typing import Any

import click

from ..errors import InputError, out_of_memory
from .compare import compare
from .demo import demo, window
from .doctor import doctor
from .elements import elements, figure, maps, objects
from .materials import calibrate, derive
from .measure import dose, export, measure
from .run import denoise, info, reconstruct


class Commands(click.Group):
    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        named_file = args[0] not in self.commands and (Path(args[0]).exists() or Path(args[0]).suffix)
        return super().resolve_command(ctx, ["open", *args] if named_file else args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            message = str(error)
        except Exception as error:
            if not (message := out_of_memory(error) or ""):
                raise
        click.echo(f"Error: {message}", err=True)
        sys.exit(2)


@click.group(
    cls=Commands,
    commands=[
        window,
        demo,
        info,
        reconstruct,
        denoise,
        measure,
        calibrate,
        derive,
        elements,
        objects,
        maps,
        figure,
        export,
        compare,
        dose,
        doctor,
    ],
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="tomosplit")
@click.pass_context
def main(context: click.Context) -> None:
    """Denoise spectral and phase-contrast CT scans. Without a command, or with a file, it opens napari."""
    if context.invoked_subcommand is None:
        context.invoke(window)
