import os
import re
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import yaml

from tomosplit.io import SUFFIXES

ROOT = Path(__file__).parents[1]


def test_the_wheel_is_whole_and_runs_outside_the_checkout_without_extras(tmp_path):
    import shutil

    source, site = tmp_path / "source", tmp_path / "sité packages"
    shutil.copytree(ROOT / "src", source / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "napari.yaml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", source], check=True, capture_output=True
    )
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        wheel.extractall(site)
        modules = {
            path.relative_to(ROOT / "src").as_posix()
            for path in (ROOT / "src").rglob("*.py*")
            if "__pycache__" not in path.parts
        }
        assert modules | {"tomosplit_manifest/napari.yaml"} <= set(wheel.namelist())
    script = """
import sys
sys.modules.update(dict.fromkeys(["astra", "bm3d", "distributed", "spekpy", "PyQt6", "PySide6"]))
import tomosplit, tomosplit.gui.plugin, tomosplit.simulation as simulation
scan = simulation.rods(channels=2, columns=32, views=40).scan()
print(tomosplit.__file__.startswith(sys.argv[1]), *tomosplit.denoise(scan, steps=2))
"""
    done = subprocess.run(
        [sys.executable, "-c", script, site],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(site)},
        capture_output=True,
        text=True,
    )
    assert done.stdout.split() == ["True", "attenuation"], done.stderr


def test_the_manifest_is_valid():
    from npe2 import PluginManifest

    PluginManifest.from_distribution("tomosplit").validate_imports()


def test_napari_offers_the_reader_for_every_format():
    manifest = yaml.safe_load((ROOT / "napari.yaml").read_text())
    assert set(manifest["contributions"]["readers"][0]["filename_patterns"]) == {f"*{end}" for end in SUFFIXES}


def test_the_settings_page_is_current():
    done = subprocess.run(
        [sys.executable, ROOT / "scripts" / "settings_page.py"], capture_output=True, text=True, check=True
    )
    assert done.stdout == (ROOT / "docs" / "settings.md").read_text(), (
        "run: python scripts/settings_page.py > docs/settings.md"
    )


@pytest.mark.parametrize("page", ["spectral", "elements", "concentrations", "grating", "commands", "python"])
def test_the_manuals_examples_run(page, command, tmp_path, monkeypatch):
    """The examples run as written, with training cut short."""
    from tomosplit.denoising import presets

    for name, preset in presets.PRESETS.items():
        monkeypatch.setitem(presets.PRESETS, name, preset._replace(steps=0.005, orientations=1))
    monkeypatch.chdir(tmp_path)
    blocks, names = (
        re.findall(
            r'^```(python|sh|csv title="[\w.]+")\n(.*?)^```', (ROOT / "docs" / f"{page}.md").read_text(), re.S | re.M
        ),
        {},
    )
    assert blocks
    for kind, text in blocks:
        if kind == "python":
            exec(text, names)
        elif kind == "sh":
            for line in text.replace("\\\n", "").splitlines():
                command(*shlex.split(line, comments=True)[1:])
        else:
            Path(kind.split('"')[1]).write_text(text)
