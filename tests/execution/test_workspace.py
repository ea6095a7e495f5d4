import os
import signal
import subprocess
import sys

import numpy as np
import pytest

from tomosplit import InputError
from tomosplit.execution import workspace as module
from tomosplit.execution.progress import silent
from tomosplit.execution.scratch import Scratch
from tomosplit.execution.workspace import Workspace
from tomosplit.io.outputs import write_bytes

PARTS = [slice(0, 2), slice(2, 4), slice(4, 6)]


def fit_and_apply(workspace, fitted, computed):
    """Like a basis and its components: the slabs mean something only with the fit that made them."""
    basis = workspace.within("attenuation").remember("basis", lambda: {"basis": np.array([fitted])})["basis"]

    def compute(part, progress):
        computed.append(part)
        return np.full((2, 5, 5), 12 / basis[0])

    return basis[0] * workspace.within("attenuation").fill("components", (6, 5, 5), PARTS, compute, "", silent)[:]


def test_a_resume_takes_the_remembered_fit_and_its_slabs(tmp_path):
    computed = []
    workspace = Workspace(tmp_path)
    for again, fitted in ((workspace, 2.0), (workspace, 3.0), (Workspace(tmp_path), 4.0)):
        assert np.all(fit_and_apply(again, fitted, computed) == 12)
    assert computed == PARTS


@pytest.mark.parametrize("damage", ["gone", "zeroed"])
def test_slabs_never_meet_a_fit_other_than_their_own(tmp_path, damage):
    fit_and_apply(Workspace(tmp_path), 2.0, [])
    (basis,) = tmp_path.rglob("basis.npy")
    basis.unlink() if damage == "gone" else basis.write_bytes(basis.read_bytes()[:-8] + bytes(8))
    assert np.all(fit_and_apply(Workspace(tmp_path), -3.0, []) == 12)


@pytest.mark.parametrize(
    "damage", [lambda content: b"", lambda content: content[:-9], lambda content: content[:-40] + bytes(40)]
)
def test_a_damaged_slab_alone_is_computed_again(tmp_path, damage):
    fit_and_apply(Workspace(tmp_path), 2.0, [])
    (slab,) = tmp_path.rglob("2-4_*/values.npy")
    slab.write_bytes(damage(slab.read_bytes()))
    assert np.all(fit_and_apply(Workspace(tmp_path), 2.0, computed := []) == 12)
    assert computed == [slice(2, 4)]


def test_a_slab_that_goes_in_mid_run_gets_a_message(tmp_path):
    array = Workspace(tmp_path).fill("a", (6, 1, 1), PARTS, lambda part, progress: np.ones((2, 1, 1)), "", silent)
    next(tmp_path.rglob("values.npy")).unlink()
    with pytest.raises(InputError, match="removed or changed"):
        array[:]


def test_files_are_kept_from_the_first_large_array_on_with_the_fits_before_it(tmp_path, monkeypatch):
    fit_and_apply(Workspace(tmp_path / "work", only_if_large=True), 2.0, [])
    assert not list(tmp_path.iterdir())
    monkeypatch.setattr(module, "MOST_BYTES_IN_MEMORY", 100)
    fit_and_apply(Workspace(tmp_path / "work", only_if_large=True), 2.0, [])
    assert np.all(fit_and_apply(Workspace(tmp_path / "work", only_if_large=True), 5.0, computed := []) == 12)
    assert not computed


@pytest.mark.skipif(sys.platform != "linux", reason="kills with a signal")
def test_what_a_killed_process_left_goes_and_what_is_in_use_stays(tmp_path):
    in_use, foreign = Scratch(tmp_path), tmp_path / "tomosplit-mine.partial"
    foreign.mkdir()
    script = """
import os, pathlib, sys
from tomosplit.execution.scratch import Scratch
kept = Scratch(pathlib.Path(sys.argv[1]))
(kept.path / "left").touch()
os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", script, tmp_path]).returncode == -signal.SIGKILL
    assert list(tmp_path.rglob("left"))
    Scratch(tmp_path).remove()
    assert set(tmp_path.iterdir()) == {in_use.path.parent, foreign}


def test_only_the_shared_temporary_folder_gets_private_rights(tmp_path, monkeypatch):
    """Windows turns the mode 0o700 into rights that every file made in the folder keeps."""
    modes, mkdir = [], os.mkdir
    monkeypatch.setattr(os, "mkdir", lambda path, mode=0o777: (modes.append(mode), mkdir(path, mode)))
    write_bytes(tmp_path / "out.csv", b"a")
    assert set(modes) == {0o777}
    Scratch().remove()
    assert 0o700 in modes
