import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from streamclf.features.encoder import open_encoder
from streamclf.kernels.numba_internals import FixedTypes
from tests.kernel_types import types_of

pytest_plugins = ["tests.broker.fixtures"]

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _own_settings(monkeypatch, tmp_path):
    """Keep the developer's settings out of the tests, and the tests' snapshots out of their cache."""
    for variable in [name for name in os.environ if name.startswith("STREAMCLF_")]:
        monkeypatch.delenv(variable)
    monkeypatch.setenv("STREAMCLF_SNAPSHOT__DIR", str(tmp_path / "snapshots"))


@pytest.fixture(autouse=True, scope="session")
def _equal_priority():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path(__file__).with_name("equal_priority")), prepend=os.pathsep)
        yield


@pytest.fixture(autouse=True, scope="session")
def _checked_types():
    """Fail any call whose types are not those of the kernel's first, which nothing checks outside tests."""
    unchecked = FixedTypes.__call__

    def checked(self, *arguments):
        assert not self.types or types_of(arguments) == self.types
        return unchecked(self, *arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(FixedTypes, "__call__", checked)
        yield


@pytest.fixture(scope="session")
def require_tool():
    """Gives a program's path. Without the program the test skips, except in CI, where it fails."""

    def find(name):
        if (path := shutil.which(name)) is None:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
        return path

    return find


@pytest.fixture(scope="session")
def encoder():
    """Gives a real sentence encoder, whose `name` is for `model.encoder`. The first use downloads it."""
    return open_encoder("Xenova/all-MiniLM-L6-v2")
