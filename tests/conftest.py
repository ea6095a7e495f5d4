import os
import tempfile
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, settings

# napari and Qt remember window sizes and recent files, which must neither affect tests nor be affected by them.
_settings = tempfile.TemporaryDirectory()
os.environ["XDG_CONFIG_HOME"] = _settings.name
os.environ["NAPARI_CONFIG"] = f"{_settings.name}/napari.yaml"

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(pytest.mark.xdist_group("screen" if item.path.parent.name == "gui" else item.path.stem))


@pytest.fixture(scope="session")
def phantom():
    from tomosplit.simulation import specimen

    return specimen(channels=24, size=32, rows=8, views=60)


@pytest.fixture(scope="session")
def scan(phantom):
    return phantom.scan()


@pytest.fixture(scope="session")
def scan_file(scan, tmp_path_factory):
    import tomosplit

    path = tmp_path_factory.mktemp("scans") / "spécimen 1.h5"
    tomosplit.save_scan(path, scan)
    return path


@pytest.fixture(scope="session")
def result(scan):
    import tomosplit
    from tomosplit import Roi

    rois = (
        Roi.circle("=lens <b>$1$", 17.2, 23.9, 2, 4),
        Roi("_air", "polygon", [[0, 0], [0, 5], [4, 1]], (2, 5), background=True),
        Roi("paint", "labels", [[4, 15, 15], [4, 15, 16], [5, 16, 16]]),
    )
    return replace(tomosplit.denoise(scan, steps=30), rois=rois)


@pytest.fixture(scope="session")
def vial_result():
    """Vials on a real detector, corrected and lightly smoothed."""
    import tomosplit
    from tomosplit.simulation.vials import ROIS, vials

    return replace(tomosplit.denoise(vials().scan(), method="gaussian"), rois=ROIS)


@pytest.fixture
def in_one_process(monkeypatch):
    """A series without its own process, which takes seconds to start."""

    def each(job, items, if_killed, progress):
        return (job(item, progress) for item in items)

    monkeypatch.setattr("tomosplit.runs.series.each_isolated", each)


@pytest.fixture
def command():
    from click.testing import CliRunner

    from tomosplit.cli import main

    def run(*arguments, code=0):
        done = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert done.exit_code == code, done.output
        return done

    return run
