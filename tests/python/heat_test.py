import pickle

import numpy as np
import pytest

import backplane as bp
from backplane import heat


def solved(problem, device="reference"):
    solver = heat.Solver(problem, device)
    solver.advance()
    return solver.field()


def test_a_periodic_wave_decays_at_the_schemes_rate_across_a_move(heat_backend, opaque):
    wave = np.sin(2 * np.pi * np.arange(32) / 32)[:, None] * np.ones((32, 5))
    solver = heat.Solver(
        heat.Problem((32, 5), steps=200, time_step=0.2, initial=wave, boundary="periodic"), heat_backend
    )
    solver.advance(120)
    solver.move_to(opaque)
    solver.advance()
    assert (solver.step, solver.device, solver.time) == (200, opaque, pytest.approx(40))
    np.testing.assert_allclose(solver.field(), wave * (1 - 0.8 * np.sin(np.pi / 32) ** 2) ** 200, atol=1e-13)


def test_two_layers_between_fixed_ends_meet_at_ten_elevenths():
    ends = {"x_low": heat.Fixed(0), "x_high": heat.Fixed(1)}
    u = solved(heat.Problem(8, end=400, conductivity=np.repeat([1, 10], 4), boundary=ends))
    assert (u[3] + 10 * u[4]) / 11 == pytest.approx(10 / 11)


def test_a_flux_leaves_by_convection_at_the_analytic_rise():
    ends = {"x_low": heat.Flux(3), "x_high": heat.Convection(2, ambient=300)}
    u = solved(heat.Problem(4, spacing=0.5, end=100, initial=300, boundary=ends))
    np.testing.assert_allclose(u, 300 + 3 / 2 + 3 * np.array([1.75, 1.25, 0.75, 0.25]))


def test_a_run_of_many_pieces_does_every_step():
    problem = heat.Problem(
        (2, 2, 2), steps=40_001, time_step=0.125, source=4, heat_capacity=2, dtype=np.float32
    )
    np.testing.assert_array_equal(solved(problem), np.full((2, 2, 2), 40_001 / 4, np.float32), strict=True)


def test_events_change_their_boxes():
    events = [heat.Event(1, np.s_[-1:], set=5), heat.Event(2, np.s_[:, :1], at_least=3)]
    problem = heat.Problem((2, 2), steps=2, time_step=1, conductivity=0, events=events)
    assert solved(problem).tolist() == [[3, 0], [5, 5]]


def test_the_built_in_problem_is_the_example_file(root):
    built_in = heat.Problem.two_stimuli((8, 9, 10), steps=2110)
    read = heat.Problem.read(root / "examples/two_stimuli.toml", shape=(8, 9, 10), steps=2110)
    assert (read.shape, read.dtype, read.steps, read.time_step) == ((8, 9, 10), bp.float32, 2110, 0.1)
    assert solved(read).max() > 0
    np.testing.assert_array_equal(solved(built_in), solved(read))


def test_a_problem_keeps_and_pickles_the_values_that_it_was_given():
    initial = np.array([[0.0, 1], [2, 5]])
    problem = heat.Problem((2, 2), end=200, time_step=0.25, spacing=(1, 2), initial=initial)
    initial[:] = 0
    np.testing.assert_allclose(solved(pickle.loads(pickle.dumps(problem))), np.full((2, 2), 2))


def test_restore_goes_on_from_a_field():
    solver = heat.Solver(heat.Problem(2, steps=9, time_step=0.25))
    solver.restore([0, 4], step=8)
    solver.advance()
    assert solver.field().tolist() == [1, 3]
    with pytest.raises(bp.InvalidInput, match=r"the field is \(3,\), but the grid is \(2,\)"):
        solver.restore([1, 2, 3])


def test_a_move_that_fails_leaves_the_run_where_it_was():
    solver = heat.Solver(heat.Problem(2, steps=1, time_step=0.25, initial=[0, 4]), "reference")
    with pytest.raises(bp.Unavailable):
        solver.move_to("nonsense")
    solver.advance()
    assert (solver.device.id, solver.field().tolist()) == ("reference", [1, 3])


def test_a_simulation_writes_its_frames_and_times_each_leg(tmp_path, mocks):
    problem = heat.Problem((2, 3, 4), steps=10, time_step=0.125, source=8)
    frames, final = tmp_path / "frames.npy", tmp_path / "final.npy"
    outcome = heat.simulate(problem, switches={4: "queued"}, frames=frames, every=5, final=final)
    assert (outcome.ending, outcome.step, outcome.frames) == ("finished", 10, 3)
    assert [(row.backend, row.iterations) for row in outcome.report] == [("reference", 4), ("queued", 6)]
    assert np.load(frames)[:, 1, 1, 1].tolist() == [0, 5, 10]
    assert np.load(final).min() == 10


def test_a_simulation_that_fails_raises(mocks):
    with pytest.raises(bp.Error, match="the device fell over"):
        heat.simulate(heat.Problem(4, steps=10), "failing")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"time_step": 1}, "time_step 1 is unstable for this grid; use at most 0.25"),
        ({"steps": None}, "a problem needs steps or end"),
        ({"shape": (2, 2, 2, 2)}, "one, two or three axes"),
        ({"spacing": (1, 1, 1)}, "each of the 2 axes"),
        ({"dtype": "float16"}, "dtype is f16"),
        ({"conductivity": -1}, "^conductivity is -1"),
        ({"initial": np.zeros((4, 5))}, r"^initial has the shape \[4, 5\]"),
        ({"source": np.full((4, 4), np.nan)}, "^source is nan"),
        ({"boundary": "fixed"}, "heat.Fixed"),
        ({"boundary": {"left": "insulated"}}, "x_low"),
        ({"boundary": {"x_low": "periodic"}}, "x_high must be periodic too"),
        ({"events": [heat.Event(1)]}, "exactly one of"),
        ({"events": [heat.Event(1, np.s_[::2], set=1)]}, "step of 1"),
    ],
)
def test_a_bad_problem_is_refused_in_the_words_of_its_arguments(arguments, message):
    with pytest.raises(bp.InvalidInput, match=message):
        heat.Problem(**{"shape": (4, 4), "steps": 1, **arguments})
