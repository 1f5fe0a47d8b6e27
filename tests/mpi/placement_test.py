"""When the program takes itself for a rank, what it then computes on, and what it reports."""

import json
import os
import subprocess
from pathlib import Path

from launch import ENVIRONMENT, PROGRAM, RanksTest, files_in, main

SMALL = "--size 16,4,4 --steps 20 --no-frames"
ABSENT = {"BACKPLANE_MPI": "absent.so"}
ALLOCATION = {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "8", "SLURM_PROCID": "0"}
STEP = ALLOCATION | {"SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "8"}


def of_each_rank(row, table, name):
    return [row[table][f"rank_{rank}_{name}"] for rank in range(int(row["figures"]["ranks"]))]


class Placement(RanksTest):
    def test_mpi_is_not_loaded_without_a_launcher(self):
        loaded = subprocess.run(
            [PROGRAM, "heat", *SMALL.split()],
            env=ENVIRONMENT | {"LD_DEBUG": "files"},
            capture_output=True,
            check=True,
        ).stderr
        self.assertIn(b"libbackplane-reference.so", loaded)
        self.assertNotIn(b"libmpi", loaded)
        self.assertNotIn(b"libbackplane_mpi", loaded)

    def test_a_shell_in_a_slurm_allocation_is_no_rank(self):
        for shell in (ALLOCATION, STEP | {"SLURM_STEP_ID": "4294967290"}, STEP | {"SLURM_PTY_PORT": "1"}):
            self.solve(0, SMALL, **shell, **ABSENT)
        self.solve(0, SMALL, **STEP, BACKPLANE_MPI="off")

    def test_ranks_that_cannot_reach_each_other_write_nothing(self):
        run = f"heat {SMALL} --final final.npy"
        self.assert_one_message(
            self.launch(3, run, **ABSENT), 2, "3 processes, but the MPI part does not load"
        )
        self.assert_one_message(self.launch(0, run, **STEP, **ABSENT), 2, "srun started 8 processes")
        # As Open MPI finds itself under MPICH's launcher.
        foreign = self.launch(0, run, PMI_RANK="0", PMI_SIZE="4")
        self.assert_one_message(foreign, 2, "was built for another MPI")
        self.assertEqual(files_in("."), {})

    def test_other_commands_and_help_run_in_each_process_without_mpi(self):
        for command in ("--version", "heat --help", "conv mb1ic1ih4oc1kh1 --backend reference --json c.json"):
            finished = self.launch(0, command, PMI_RANK="1", PMI_SIZE="4", BACKPLANE_MPI="no-such-part.so")
            self.assertEqual(finished.returncode, 0, finished.stderr)
        self.assertEqual(self.launch(2, "--version").stdout, 2 * self.launch(0, "--version").stdout)

    def test_cards_go_to_the_ranks_in_turn(self):
        folders = (Path(ENVIRONMENT["BACKPLANE_PLUGIN_PATH"]), Path(PROGRAM).parents[1] / "lib")
        present = {
            file.stem.removeprefix("libbackplane-") for f in folders for file in f.glob("libbackplane-*")
        }
        others = present - {"reference", "queued", "only-heat"}
        # Each mock has two, and only-heat is the one that auto prefers.
        for ranks, arguments, expected in (
            (3, "--backend auto", ["only-heat", "only-heat:1", "only-heat"]),
            (4, "--backend reference,queued", ["reference", "queued", "reference", "queued:1"]),
            ([(1, "--backend queued:1"), (2, "--backend queued")], "", ["queued:1", "queued", "queued:1"]),
        ):
            row = self.row(ranks, f"{SMALL} {arguments}", BACKPLANE_HIDE=",".join(others))
            self.assertEqual(of_each_rank(row, "properties", "backend"), expected)
        self.assert_one_message(self.launch(2, f"heat {SMALL} --backend a,b,c"), 2, "lists 3 backends")

    def test_the_ranks_divide_the_cores_unless_told_otherwise(self):
        threads = of_each_rank(self.row([(2, ""), (1, "--threads 5")], SMALL), "figures", "threads")
        self.assertEqual(threads[2], 5)
        if "OMP_NUM_THREADS" not in ENVIRONMENT:
            self.assertLessEqual(max(threads[:2]), max(1, len(os.sched_getaffinity(0)) // 3))

    def test_a_slow_rank_shows_as_imbalance_and_only_one_rank_prints(self):
        finished = self.solve(2, f"{SMALL} --backend reference,slow-queue --json row.json --trace trace.json")
        self.assertEqual(finished.stdout.count("Reached t ="), 1)
        self.assertRegex(finished.stdout, r"Communication took .* and imbalance ")
        (row,) = json.loads(Path("row.json").read_text())["results"]
        figures = row["figures"]
        self.assertEqual(row["variant"]["ranks"], "2")
        self.assertEqual(of_each_rank(row, "figures", "planes"), [8, 8])
        fast, slow = of_each_rank(row, "figures", "computing_seconds")
        self.assertGreaterEqual(slow, 20 * 0.004)  # which the mock sleeps
        self.assertAlmostEqual(figures["imbalance_seconds"], abs(slow - fast) / 2)
        self.assertGreater(figures["communication_seconds"], 0)
        self.assertIn("rank=1", Path("trace.json").read_text())


main()
