import os
import subprocess
import sys

import numpy as np
import pytest

from streamclf.kernels.arithmetic import exp, logs
from streamclf.kernels.jit import kernel
from streamclf.kernels.numba_internals import FixedTypes


@kernel
def exps(values):
    return np.array([exp(value) for value in values])


def test_log_and_exp_agree_with_numpy():
    values = np.geomspace(1e-30, 1e30, 5001, dtype=np.float32)
    assert logs(values) == pytest.approx(np.log(values), rel=1e-6, abs=1e-6)
    powers = np.linspace(-79, 79, 5001, dtype=np.float32)
    assert exps(powers) == pytest.approx(np.exp(powers), rel=1e-5, abs=0)
    assert (logs(np.ones(1))[0], *exps(np.array([0, -1e30], np.float32))) == (0, 1, 0)


@pytest.mark.parametrize("other", [np.zeros(2, np.int32), np.zeros(4, np.float32)[::2]])
def test_the_tests_notice_a_call_with_other_types_than_the_first(other):
    fixed, powers = FixedTypes(exps), np.array([0, 1], np.float32)
    assert fixed(powers).tolist() == fixed(powers).tolist() == exps(powers).tolist()
    with pytest.raises(AssertionError):
        fixed(other)


def answer(folder, inner, **environment):
    header = "from streamclf.kernels.jit import inlined, kernel\n"
    (folder / "inner.py").write_text(f"{header}@inlined\ndef value(): return {inner}")
    (folder / "outer.py").write_text(f"{header}from inner import value\n@kernel\ndef f(): return value()")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(folder), *sys.path])} | environment
    command = [sys.executable, "-B", "-c", "import outer; print(outer.f())"]
    return subprocess.run(command, env=environment, check=True, capture_output=True, text=True).stdout


def test_the_cache_notices_a_change_in_another_file(tmp_path):
    cache = str(tmp_path / "cache")
    assert [answer(tmp_path, value, NUMBA_CACHE_DIR=cache) for value in (1, 2)] == ["1\n", "2\n"]
    assert list(tmp_path.rglob("*.nbc"))


def test_works_with_nowhere_to_cache(tmp_path):
    # Permissions do not stop root, but a file in each folder's place does.
    blocked = tmp_path / "__pycache__"
    blocked.touch()
    places = dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"], str(blocked))
    assert answer(tmp_path, 3, **places) == "3\n"
    assert not list(tmp_path.rglob("*.nbc"))
