import os
from pathlib import Path

import pytest
from hypothesis import settings

if "PYTEST_XDIST_WORKER" in os.environ:  # xdist starts one worker per core
    os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference():
    if not os.environ.get("SPIKEGATE_REFERENCE"):
        pytest.skip("SPIKEGATE_REFERENCE, the directory of external reference data, is not set")
    return Path(os.environ["SPIKEGATE_REFERENCE"]).resolve()


@pytest.fixture(autouse=True)
def use_private_sample_cache(tmp_path, monkeypatch):
    """Gives each test an empty sample cache. The cache of compiled simulators stays shared."""
    monkeypatch.setattr(
        "sensing.preparation.get_cache_directory", lambda name: tmp_path / f".{name}"
    )
