"""Each limit of docs/commands.md, at it and past it, under a cap on address space. Takes the program's path.

BACKPLANE_FULL_ABUSE adds the cases that take gigabytes or many seconds.
"""

import os
import struct
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

PROGRAM = Path(sys.argv.pop(1)).resolve()
MIB = 1 << 20
ONCE = "--backend reference --iterations 1 --full"
PROBLEM = "grid.size = [2, 2, 2]\ntime = { step = 0.1, steps = 1 }\nmaterial.diffusivity = 1\n"
full = unittest.skipUnless("BACKPLANE_FULL_ABUSE" in os.environ, "set BACKPLANE_FULL_ABUSE")


def varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def field(number, value, more=0):
    """Of a protobuf message. `more` bytes of it follow."""
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value) + more) + value


def model(nodes=1, shape=(1,), rest=b"", more=0):
    """A chain of Relu."""
    dims = b"".join(field(1, field(1, extent)) for extent in shape)
    graph = field(11, field(1, b"0") + field(2, field(1, field(1, 1) + field(2, dims))))
    graph += field(12, field(1, b"%d" % nodes))
    links = (field(1, b"%d" % i) + field(2, b"%d" % (i + 1)) + field(4, b"Relu") for i in range(nodes))
    graph += b"".join(field(1, link) for link in links)
    return field(8, field(2, 17)) + field(7, graph + rest, more)


def npy(shape, header_bytes=128, data=bytes(4)):
    header = f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}".ljust(header_bytes)
    return b"\x93NUMPY\2\0" + struct.pack("<I", header_bytes) + header.encode() + data


def write(name, data, size=None):
    Path(name).write_bytes(data.encode() if isinstance(data, str) else data)
    if size is not None:
        os.truncate(name, size)


class Limits(unittest.TestCase):
    def setUp(self):
        os.chdir(self.enterContext(tempfile.TemporaryDirectory()))

    def run_capped(self, arguments, mebibytes):
        shell = ["sh", "-c", f'ulimit -v {mebibytes * 1024} && exec "$0" {arguments}', PROGRAM]
        return subprocess.run(shell, capture_output=True, text=True, check=False)

    def works(self, arguments, mebibytes=128):
        result = self.run_capped(arguments, mebibytes)
        self.assertEqual(result.returncode, 0, result.stderr)

    def refused(self, arguments, figure):
        """The cap leaves no room for what is refused."""
        result = self.run_capped(arguments, 48)
        self.assertEqual(result.returncode, 2, result.stderr)
        self.assertIn(figure, result.stderr)

    def test_rank(self):
        write("a.onnx", model(shape=(1,) * 8))
        write("x.npy", npy((1,) * 8))
        self.works(f"infer a.onnx --input x.npy {ONCE}")
        write("x.npy", npy((1,) * 9))
        self.refused(f"infer a.onnx --input x.npy {ONCE}", "at most 8 axes")
        write("a.onnx", model(shape=(1,) * 9))
        self.refused(f"infer a.onnx {ONCE}", "9 axes, and the limit is 8")

    def test_bytes_that_overflow(self):
        self.refused(f"conv mb{1 << 40}ic{1 << 21}oc1iw1kw1 {ONCE}", "overflow 63 bits")
        write("a.onnx", model(shape=(1 << 32, 1 << 31)))
        self.refused(f"infer a.onnx {ONCE}", "overflows 63 bits")
        write("a.onnx", model())
        write("x.npy", npy((1 << 61,)))
        self.refused(f"infer a.onnx --input x.npy {ONCE}", "overflow 63 bits")

    def test_bytes_beyond_the_machine(self):
        self.refused("heat --size 65536,65536,65536 --backend reference", "1.00 PiB")
        self.refused(f"conv mb{1 << 20}ic1oc1iw{1 << 27}kw1 {ONCE}", "1.00 PiB")
        write("a.onnx", model(shape=(1 << 48,)))
        self.refused(f"infer a.onnx {ONCE}", "1.00 PiB")

    def test_bytes_beyond_the_cap(self):
        self.refused("heat --size 256,256,256 --no-frames --backend reference", "MiB")
        write("a.onnx", model(shape=(16 * MIB,)))
        self.refused(f"infer a.onnx {ONCE}", "64.0 MiB")
        write("a.onnx", model(rest=field(10, b"", 64 * MIB), more=64 * MIB))
        os.truncate("a.onnx", Path("a.onnx").stat().st_size + 64 * MIB)
        self.refused(f"infer a.onnx {ONCE}", "64.0 MiB")

    def test_problem_files_and_layer_lists(self):
        for command, text in (
            ("heat a --backend reference", PROBLEM),
            (f"conv --list a {ONCE}", "ic1oc1iw1kw1\n"),
        ):
            write("a", (text + "#").ljust(16 * MIB))
            self.works(command)
            os.truncate("a", 16 * MIB + 1)
            self.refused(command, "the limit of 16.0 MiB: it has 16,777,217 bytes")

    @full
    def test_a_problem_file_that_is_all_boxes(self):
        box = "[[initial.box]]\nto = [1, 1, 1]\nvalue = 1\n"
        write("a", PROBLEM + box * ((16 * MIB - len(PROBLEM)) // len(box)))
        self.works("heat a --backend reference", 1024)

    def test_npy_headers(self):
        write("a.onnx", model())
        write("x.npy", npy((1,), MIB))
        self.works(f"infer a.onnx --input x.npy {ONCE}")
        write("x.npy", npy((1,), MIB + 1))
        self.refused(f"infer a.onnx --input x.npy {ONCE}", "1048577 bytes; the limit is 1 MiB")

    def test_past_the_onnx_limits(self):
        write("a.onnx", model(), 1 << 31)
        self.refused(f"infer a.onnx {ONCE}", "has 2.00 GiB, and an ONNX file must be under 2 GiB")
        for nodes in (100_001, 2_000_000):
            write("a.onnx", model(rest=field(1, b"") * (nodes - 1)))
            self.refused(f"infer a.onnx {ONCE}", f"{nodes:,} nodes, and the limit is 100,000")

    @full
    def test_the_most_onnx_nodes(self):
        write("a.onnx", model(100_000))
        self.works(f"infer a.onnx {ONCE}", 1536)

    @full
    def test_the_largest_onnx_file(self):
        def head(count):
            tensor = field(1, count) + field(2, 2) + field(8, b"w") + field(9, b"", count)
            return model(rest=field(5, tensor, count), more=count)

        # What follows the graph fills the file up.
        count = (1 << 31) - 150
        write("a.onnx", head(count), len(head(count)) + count)
        with Path("a.onnx").open("ab") as file:
            file.write(field(6, b" " * (149 - len(head(count)) - 2)))
        self.assertEqual(Path("a.onnx").stat().st_size, (1 << 31) - 1)
        self.works(f"infer a.onnx {ONCE}", 9 * 1024)

    def test_result_files(self):
        write("a.json", "{}", 256 * MIB + 1)
        self.refused("report a.json", "the limit of 256 MiB")

    def test_threads(self):
        write("a", PROBLEM)
        self.works("heat a --backend reference --threads 4096")
        self.refused("heat a --backend reference --threads 4097", "4096")


unittest.main()
