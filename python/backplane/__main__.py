"""The `backplane` command, which is the program that lies inside the package."""

import os
import sys
from pathlib import Path
from typing import NoReturn

PROGRAM = Path(__file__).parent / "bin" / "backplane"


def main() -> NoReturn:
    """Becomes the program, so that signals and the exit status are its own."""
    os.execv(PROGRAM, ["backplane", *sys.argv[1:]])


if __name__ == "__main__":
    main()
