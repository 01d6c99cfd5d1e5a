"""The C extension suits every Python, and its absence is explained by the true cause."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import ropecore

PACKAGE = Path(ropecore.__file__).parent


def test_the_c_code_uses_no_macro_that_newer_headers_leave_without_a_reference():
    """From 3.12 on, these take none, and a binary built there would free None on 3.11."""
    sources = [*(Path(__file__).parents[2] / "ropecore" / "csrc").iterdir()]
    code = re.sub(r"(?s)/\*.*?\*/", "", "".join(path.read_text() for path in sources))
    assert "Py_NewRef(Py_None)" in code
    assert not re.findall(r"Py_RETURN_\w+|return Py_(?:None|True|False)", code)


def test_calls_keep_the_count_of_references_to_none():
    rope, tensors = ropecore.get_rope(head_dim=8), (torch.arange(2), torch.ones(2, 8))
    counts = []
    for _ in range(2):
        for _ in range(2000):
            rope.rotate_(*tensors)
        counts.append(sys.getrefcount(None))
    assert abs(counts[1] - counts[0]) < 100


@pytest.mark.slow
@pytest.mark.parametrize("broken", [False, True])
def test_a_source_folder_in_front_of_the_install_and_a_broken_binary(tmp_path, broken):
    shutil.copytree(PACKAGE, tmp_path / "ropecore", ignore=shutil.ignore_patterns("*.so", "*.pyd"))
    if broken:
        (tmp_path / "ropecore" / "_native.abi3.so").write_text("not a library")
    code = "import ropecore.extension as e; assert not e.load_extension(); print(e.why_missing())"
    paths = {"PYTHONPATH": os.pathsep.join([str(PACKAGE.parent), *sys.path])}
    # Without site, an editable install cannot lend its binary to the copy.
    line = [sys.executable, "-S", "-c", code]
    cause = subprocess.check_output(line, cwd=tmp_path, env=os.environ | paths, text=True)
    assert ("cannot be loaded" if broken else f"shadows the install in {PACKAGE}") in cause
