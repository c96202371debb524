"""Every release opens the kernels that earlier ones pickled."""

import importlib
import pickle
import pickletools
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent / "pickles"


@pytest.fixture
def stored(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    return importlib.import_module("stored_kernels")


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_pickle_opens_with_its_options_and_pins(stored, version):
    stored.check((FOLDER / f"version_{version}.pickle").read_bytes())


def test_a_new_pickle_names_no_internal_class(stored):
    pickled = pickle.dumps(stored.KERNELS)
    stored.check(pickled)
    words = [word for _, word, _ in pickletools.genops(pickled) if isinstance(word, str)]
    ours = [word for word in words if word.startswith(("accel", "tracer", "lower"))]
    assert ours == ["accel.pickles", "accel.kernel"]
