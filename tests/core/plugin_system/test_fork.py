import os
import subprocess
import sys

import pytest

# The first call stops inside an import, holding its lock, until a fork has been asked for.
SCRIPT = """
import importlib.machinery, os, signal, sys, threading, ropecore

inside, forking = threading.Event(), threading.Event()

class Gate:
    def find_spec(self, name, path, target=None):
        if name == sys.argv[2] and threading.current_thread().name == "first":
            return self.pause(name, path)

    def pause(self, name, path):
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        run = spec.loader.exec_module
        spec.loader.exec_module = lambda module: (inside.set(), forking.wait(), run(module))
        return spec

assert "ropecore.registry" in sys.modules, "a first query would import it, under an import lock"
sys.meta_path.insert(0, Gate())
os.register_at_fork(before=forking.set)
call = lambda: bool(eval(sys.argv[1]))
threading.Thread(target=call, name="first").start()
assert inside.wait(30)
if (child := os.fork()) == 0:
    signal.alarm(30)
    ropecore.registry.refresh()
    answers = []
    thread = threading.Thread(target=lambda: answers.append(call()))
    thread.start()
    thread.join()
    os._exit(answers != [True])
sys.exit(os.waitpid(child, 0)[1] != 0)
"""


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize(
    ("call", "module"),
    [
        ("ropecore.registry.supports('llama')", "importlib_metadata._meta"),
        ("ropecore.load({'model_type': 'llama'})", "ropecore.config.view"),
        ("ropecore.load({'model_type': 'llama'})", "ropecore_bundled.ropecore_llama.llama"),
    ],
)
def test_a_fork_during_a_first_call_leaves_a_working_child(call, module):
    subprocess.run([sys.executable, "-c", SCRIPT, call, module], check=True, timeout=120)
