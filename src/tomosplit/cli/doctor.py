"""The doctor command."""

import platform
from importlib.metadata import PackageNotFoundError, version

import click

PACKAGES = "tomosplit napari PyQt6 PySide6 torch numba numpy astra-toolbox bm3d distributed spekpy"


@click.command()
def doctor() -> None:
    """Show versions and devices, and check each GPU engine against the CPU again."""
    from ..execution.compiled import CORES
    from ..reconstruction.engines import choice as engines

    click.echo(f"Python {platform.python_version()} on {platform.system()} {platform.machine()}, {CORES} cores")
    for package in PACKAGES.split():
        try:
            click.echo(f"{package} {version(package)}")
        except PackageNotFoundError:
            click.echo(f"{package} is not installed")
    engines.forget_trials()
    for found in engines.trials("auto"):
        click.echo(f"{found.engine} {'passed' if found.passed else 'will not be used'}: {found.reason}")
    if engines.CPU_ONLY_TORCH in engines.refusals("auto"):
        click.echo(engines.CPU_ONLY_TORCH)
    if not engines.may_have_gpu():
        click.echo("This machine shows no GPU.")
    click.echo(f"Reconstruction: {engines.choose_engine('auto').name}")
    click.echo(f"Differential phase in a fan or cone beam: {engines.choose_engine('auto', ordinary=False).name}")
    click.echo(f"Training: {engines.torch_device('auto')}")
