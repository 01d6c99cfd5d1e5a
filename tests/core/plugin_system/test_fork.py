import os
import subprocess
import sys

import pytest

# The scan stops inside an import, with that module's lock held, until a fork has been asked for.
SCRIPT = """
import os, signal, sys, threading, ropecore

inside, forking = threading.Event(), threading.Event()

class Gate:
    def find_spec(self, name, path, target=None):
        if name == "importlib_metadata._meta" and threading.current_thread().name == "query":
            return self.pause()

    def pause(self):
        import importlib.machinery, importlib_metadata
        spec = importlib.machinery.PathFinder.find_spec(
            "importlib_metadata._meta", importlib_metadata.__path__
        )
        run = spec.loader.exec_module
        spec.loader.exec_module = lambda module: (inside.set(), forking.wait(), run(module))
        return spec

assert "ropecore.registry" in sys.modules, "a first query would import it, under an import lock"
sys.meta_path.insert(0, Gate())
os.register_at_fork(before=forking.set)
threading.Thread(target=ropecore.registry.supports, args=["llama"], name="query").start()
assert inside.wait(30)
if (child := os.fork()) == 0:
    signal.alarm(30)
    ropecore.registry.refresh()
    answers = []
    thread = threading.Thread(target=lambda: answers.append(ropecore.registry.supports("llama")))
    thread.start()
    thread.join()
    os._exit(answers != [True])
sys.exit(os.waitpid(child, 0)[1] != 0)
"""


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_during_the_first_query_leaves_the_child_a_working_registry():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True, timeout=120)
