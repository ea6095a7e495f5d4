from pathlib import Path

import pytest

from tomosplit import InputError
from tomosplit.denoising.networks.model import load_models

STORED = Path(__file__).parent / "stored"


def zeroed(content, start, stop=None):
    return content[:start] + bytes(len(content[start:stop])) + (content[stop:] if stop else b"")


@pytest.mark.parametrize("hole", [(-16,), (-5000,), (-100_000, -96_000)])
@pytest.mark.parametrize("version", [1, 2])
def test_a_model_with_a_hole_is_refused(result, tmp_path, version, hole):
    whole = result.model if version == 2 else (STORED / "model-1.safetensors").read_bytes()
    (path := tmp_path / "model.safetensors").write_bytes(whole)
    assert list(load_models(path)) == ["attenuation"]
    path.write_bytes(zeroed(whole, *hole))
    with pytest.raises(InputError, match=r"weights in .* are damaged"):
        load_models(path)


def test_one_wrong_bit_in_a_model_is_noticed(result, tmp_path):
    content = bytearray(result.model)
    content[-777] ^= 1
    (path := tmp_path / "model.safetensors").write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        load_models(path)
