import time

import numpy as np
import pytest

import backplane as bp

jax = pytest.importorskip("jax", reason="JAX is not installed")


def test_arrays_pass_both_ways_and_jaxs_stay_immutable():
    tensor = bp.from_dlpack(jax.numpy.arange(4.0), copy=False)
    assert tensor.readonly and tensor.tolist() == [0, 1, 2, 3]
    assert jax.numpy.from_dlpack(bp.ones(3, jax.numpy.bfloat16)).tolist() == [1, 1, 1]


@pytest.mark.parametrize("returns", [True, False])
def test_compilation_is_initialization_and_queued_work_is_waited_for(returns):
    def slowly(x):
        time.sleep(0.01)
        return np.asarray(x)

    @jax.jit
    def compiled(x):
        time.sleep(1)  # while it is traced
        return jax.pure_callback(slowly, x, x @ x)

    state = [jax.numpy.eye(256)]

    def step():
        state[0] = compiled(state[0])
        return state[0] if returns else None

    row = bp.measure(step, budget=0)
    assert row.backend == ("jax" if returns else "python")
    assert row.init.first_run > 0.5 > row.iteration.max and row.iteration.min >= 0.01
