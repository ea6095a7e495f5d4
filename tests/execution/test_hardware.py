import pytest
import torch

from tomosplit.execution import hardware
from tomosplit.reconstruction.engines import choice


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"jobs/7/cpu.max": "max 100000"}, 8),
        ({"jobs/7/cpu.max": "max 100000", "jobs/cpu.max": "250000 100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "200000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 2),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 8),
    ],
)
def test_cores_follow_affinity_and_cgroup_limits(files, cores, tmp_path, monkeypatch):
    monkeypatch.setattr(hardware.os, "sched_getaffinity", lambda process: range(8), raising=False)
    for name, text in (files | {"membership": "0::/jobs/7\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert hardware.usable_cores(tmp_path, tmp_path / "membership") == cores


def test_apples_plain_error_counts_as_out_of_memory():
    assert hardware.is_out_of_memory(RuntimeError("MPS backend out of memory (MPS allocated: 8 GB)"))
    assert not hardware.is_out_of_memory(RuntimeError("shapes do not match"))


def test_a_torch_without_cuda_beside_an_nvidia_card_is_named(monkeypatch, command):
    monkeypatch.setattr(choice, "has_nvidia_driver", lambda: True)
    monkeypatch.setattr(torch.version, "cuda", None)
    assert choice.CPU_ONLY_TORCH in choice.refusals("auto")
    assert not choice.refusals("cpu")
    assert "install a CUDA build" in command("doctor").output
