import re
import runpy
from pathlib import Path

import torch


def test_the_demo_rotates_three_models_accurately_on_the_native_kernel(capsys):
    threads = torch.get_num_threads()
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "demo.py"), run_name="__main__")
    torch.set_num_threads(threads)
    out = capsys.readouterr().out
    errors = re.findall(r"float64: (\S+) \(transformers: (\S+)\)", out)
    assert len(errors) == out.count("native kernel") == 3
    # transformers' smaller accuracy at long positions still shows that it is the same rotation.
    assert all(float(ours) < 2e-6 and float(theirs) < 0.1 for ours, theirs in errors)
    differences = re.findall(r"The caches differ by (\S+),", out)
    assert len(differences) == 2 and all(float(each) < 0.1 for each in differences)
