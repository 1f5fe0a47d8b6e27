"""Several ranks give one process's answer: on the reference backend, to the bit."""

import json
import re
from pathlib import Path

from launch import RanksTest, main, read_npy
from problems import write_problem

BOUNDARIES = {
    "insulated": "all = 'insulated'",
    "fixed": "all = { fixed = 4 }, x_high = { fixed = -1 }",
    "flux": "all = { flux = 0.5 }, x_low = { flux = -2 }",
    "convection": "all = { convection = 3, ambient = 2 }, x_high = { convection = 0.4, ambient = 11 }",
    "periodic": "all = 'periodic'",
    "mirror": "all = 'mirror'",
}
FRAMES = "frames = 'frames.npy', first = 7, every = 7"
RUN = "../p.toml --final final.npy"


class Answers(RanksTest):
    def assert_as_one_process(self, name, ranks, **variables):
        if not Path(name).exists():
            self.solve(0, RUN, name)
        with self.subTest(name, ranks=ranks, **variables):
            self.solve(ranks, RUN, f"{name}-{ranks}", **variables)
            self.assert_same_files(f"{name}-{ranks}", name)

    def test_every_boundary_on_1_2_3_4_and_8_ranks(self):
        for name, boundary in BOUNDARIES.items():
            write_problem([37, 6, 5], boundary, FRAMES)  # and the mirror's core has 35 planes
            for ranks, overlap in ((1, ""), (2, "on"), (3, "off"), (4, "on"), (8, "")):
                self.assert_as_one_process(name, ranks, BACKPLANE_OVERLAP=overlap)

    def test_halos_as_deep_as_a_slab_allows(self):
        for name in ("periodic", "mirror", "fixed"):
            write_problem([21, 3, 4], BOUNDARIES[name], FRAMES)
            self.assert_as_one_process(name, 2, BACKPLANE_HALO="3", BACKPLANE_OVERLAP="on")
            self.assert_as_one_process(name, 3, BACKPLANE_HALO="6" if name == "mirror" else "7")

    def test_thin_grids_and_more_ranks_than_planes(self):
        for size, name, ranks in (
            ([1, 1, 23], "fixed", 3),
            ([2, 19, 3], "periodic", 4),
            ([4, 1, 17], "mirror", 3),
            ([3, 2, 2], "periodic", 4),
            ([2, 3, 3], "mirror", 3),
            ([3, 3, 3], "mirror", 2),
        ):
            write_problem(size, BOUNDARIES[name], FRAMES)
            self.assert_as_one_process(f"{name}{size}", ranks)

    def test_a_mixture_of_backends_that_switch(self):
        # A queue and opaque buffers, a convolution, and nothing but heat: not even copy.
        write_problem([41, 5, 4], "")
        Path("p.toml").write_text("""
            grid = { size = [41, 5, 4], type = 'f32' }
            time = { step = 0.02, steps = 40 }
            material.diffusivity = 1
            initial.value = 'u.npy'
            boundary.all = 'mirror'
        """)
        self.solve(0, RUN, "one")
        mixture = "--backend queued,no-heat,only-heat --switch 17:only-heat,reference --check --json row.json"
        self.solve(3, f"{RUN} {mixture}", "three", BACKPLANE_HALO="3", BACKPLANE_OVERLAP="on")
        (_, expected), (_, found) = read_npy("one/final.npy"), read_npy("three/final.npy")
        self.assertLess(max(abs(a - b) for a, b in zip(found, expected, strict=True)), 1e-5 * max(expected))
        legs = json.loads(Path("three/row.json").read_text())["results"]
        self.assertEqual(
            [leg["backend"] for leg in legs], ["no-heat+only-heat+queued", "only-heat+reference"]
        )
        self.assertTrue(all(leg["error"] < 1e-5 for leg in legs))

    def test_the_tuned_backend_whose_planes_are_sent_in_place(self):
        if self.launch(0, "heat --size 2,2,2 --steps 1 --no-frames --backend openmp").returncode != 0:
            self.skipTest("there is no openmp backend")
        write_problem([203, 4, 16], BOUNDARIES["periodic"])
        self.solve(0, "p.toml --final one.npy")
        _, expected = read_npy("one.npy")
        for overlap, stated in (("", "no"), ("on", "yes")):
            row = self.row(2, "p.toml --final two.npy --backend openmp", BACKPLANE_OVERLAP=overlap)
            self.assertEqual(row["properties"]["overlap"], stated)
            self.assertGreaterEqual(row["figures"]["halo_planes"], 4)
            _, found = read_npy("two.npy")
            self.assertLess(
                max(abs(a - b) for a, b in zip(found, expected, strict=True)), 1e-12 * max(expected)
            )

    def test_a_steady_state_is_found_at_the_same_step(self):
        for name, time in (
            ("convection", "step = 'auto', end = 1e5"),
            ("fixed", "step = 0.03, steps = 9000"),
        ):
            write_problem([13, 3, 2], BOUNDARIES[name], time=f"{time}, steady = 1e-6")
            endings = [
                re.findall("Steady.*", self.solve(ranks, "p.toml --steps 8000").stdout) for ranks in (0, 3)
            ]
            self.assertEqual(len(endings[0]), 1)
            self.assertEqual(endings[1], endings[0])


main()
