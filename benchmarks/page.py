"""Runs the benchmarks that docs/performance.md names, and writes their output into the page."""

import argparse
import re
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "performance.md"
BLOCK = re.compile(r"(<!-- output of (benchmarks/.+?) -->\n).*?(<!-- end of output -->)", re.DOTALL)


def output_of(command: str) -> str:
    start = time.monotonic()
    done = subprocess.run(
        [sys.executable, *command.split()], cwd=ROOT, capture_output=True, text=True, check=False
    )
    # A missed target ends with 1 too, and belongs on the page.
    if done.returncode not in (0, 1) or "Traceback" in done.stderr or not done.stdout:
        sys.exit(f"{command} failed:\n{done.stderr}")
    print(f"{command}, in {time.monotonic() - start:.0f} s:\n\n{done.stdout}", flush=True)
    return done.stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the commands that hold this text")
    only = parser.parse_args().only
    for block in BLOCK.finditer(PAGE.read_text(encoding="utf-8")):
        if only in block[2]:
            fresh = f"{block[1]}\n{output_of(block[2])}\n{block[3]}"
            page = PAGE.read_text(encoding="utf-8")
            PAGE.write_text(page.replace(block[0], fresh), encoding="utf-8")


if __name__ == "__main__":
    main()
