"""The ranks write the files that one process writes, and none of them holds the whole grid."""

import math
import unittest
from pathlib import Path

from launch import SANITIZED, RanksTest, main, read_checkpoint, write_npy
from problems import all_output, write_problem


class Files(RanksTest):
    def test_every_output_is_the_same_whichever_axis_is_cut(self):
        # The last has more cells along z than its pictures have pixels.
        for size, ranks in (([11, 5, 4], 3), ([3, 14, 4], 4), ([2, 3, 701], 2)):
            with self.subTest(size=size):
                write_problem(size, "all = 'mirror'", all_output(size))
                self.solve(0, "../p.toml --final final.npy", f"one{size}")
                self.solve(ranks, "../p.toml --final final.npy", f"many{size}")
                self.assert_same_files(f"many{size}", f"one{size}")

    def test_a_colon_in_the_path_is_no_file_system_to_romio(self):
        run = "--size 8,8,8 --steps 12 --final final.npy --backend reference"
        self.solve(0, run, "one")
        self.solve(2, run, "at 20:10", OMPI_MCA_io="^ompio")
        self.assert_same_files("at 20:10", "one")

    def test_a_checkpoint_resumes_on_any_number_of_ranks_or_none(self):
        for size, boundary, turns in (
            ([13, 4, 3], "mirror", (3, 0, 8, 2)),
            ([3, 11, 2], "periodic", (0, 4, 2, 0)),
        ):
            with self.subTest(boundary):
                write_problem(size, f"all = '{boundary}'", all_output(size))
                run = "../p.toml --final final.npy --checkpoint saved"
                self.solve(0, run, f"unbroken-{boundary}")
                resume = ""
                for ranks, steps in zip(turns, (5, 9, 16, 23), strict=True):
                    self.solve(ranks, f"{run} --steps {steps} {resume}", boundary)
                    self.assertEqual(read_checkpoint(f"{boundary}/saved")["step"], steps)
                    resume = "--resume saved"
                # Its mark of the history covers sums that were rounded otherwise.
                headers = [
                    read_checkpoint(f"{folder}/saved") for folder in (boundary, f"unbroken-{boundary}")
                ]
                for header in headers:
                    del header["marks"]["history"]
                self.assertEqual(*headers)
                for folder in (boundary, f"unbroken-{boundary}"):
                    Path(folder, "saved").unlink()
                self.assert_same_files(boundary, f"unbroken-{boundary}")

    @unittest.skipIf(SANITIZED, "the sanitizer keeps freed memory")
    def test_no_rank_ever_has_memory_for_one_whole_field(self):
        def peak_bytes(ranks, size):
            write_npy("u.npy", size, bytes(8 * math.prod(size)))
            Path("p.toml").write_text(f"""
                grid.size = {size}
                time = {{ step = 'auto', steps = 1 }}
                material.diffusivity = 1
                initial.value = 'u.npy'
                output = {{ frames = 'f.npy', history = 'h.csv', first = 1, slice = [{{ file = 's.png' }}] }}
            """)
            row = self.row(ranks, "p.toml --final final.npy --checkpoint saved", BACKPLANE_HALO="1")
            return max(row["figures"][f"rank_{rank}_peak_bytes"] for rank in range(ranks))

        size = [256, 128, 128]
        program = peak_bytes(8, [8, 2, 2])
        on_two, on_eight = (peak_bytes(ranks, size) - program for ranks in (2, 8))
        self.assertLess(on_eight, 8 * math.prod(size))
        self.assertLess(on_eight, on_two / 2)


main()
