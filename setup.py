"""Builds the optional C extension, and bundles every plugin under plugins/ with the core.

A bundled plugin is the same source under another name, `ropecore_bundled.<package>`. Under its own
name, uninstalling the separately installed plugin would delete the bundled copy.
"""

import os
import sysconfig
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CCompilerError, ExecError, PlatformError

package_dir = {name: name for name in ("ropecore", "ropecore_hosts", "ropecore_tools")}
packages = find_packages(include=[f"{name}*" for name in package_dir])
entry_points = {
    "console_scripts": ["ropecore = ropecore_tools.cli:main"],
    "vllm.general_plugins": ["ropecore = ropecore_hosts.vllm:register"],
    "sglang.srt.plugins": ["ropecore = ropecore_hosts.sglang:register"],
}
for manifest in sorted(Path("plugins").glob("*/pyproject.toml")):
    for package in find_packages(str(manifest.parent), include=["ropecore_*"]):
        packages.append(f"ropecore_bundled.{package}")
        package_dir[packages[-1]] = manifest.parent.joinpath(*package.split(".")).as_posix()
    project = tomllib.loads(manifest.read_text(encoding="utf-8"))["project"]
    for group, claims in project["entry-points"].items():
        bundled = [f"{name} = ropecore_bundled.{target}" for name, target in claims.items()]
        entry_points.setdefault(group, []).extend(bundled)


class BuildExtension(build_ext):
    """Uses OpenMP where the compiler has it. Without it, the kernel runs on one thread."""

    def build_extension(self, extension: Extension) -> None:
        if self._has_openmp():
            extension.extra_compile_args.append("-fopenmp")
            extension.extra_link_args.append("-fopenmp")
        compile_all = self.compiler.compile

        def compile_in_parallel(sources: list[str], extra_postargs: list[str], **options: object):
            def compile_one(source: str) -> str:
                # The kernels are vectorised by hand, so -O3 would only slow their build.
                flags = [*extra_postargs, "-O2"] if "kernel_" in source else extra_postargs
                return compile_all([source], extra_postargs=flags, **options)[0]

            with ThreadPoolExecutor(os.cpu_count()) as pool:  # Each kernel takes many seconds.
                return list(pool.map(compile_one, sources))

        self.compiler.compile = compile_in_parallel
        super().build_extension(extension)

    def _has_openmp(self) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            probe = Path(folder, "probe.c")
            # Only gcc's runtime is the one that torch loads. A second would fight it for cores.
            probe.write_text("#ifdef __clang__\n#error\n#endif\n#include <omp.h>\n")
            try:
                self.compiler.compile([str(probe)], folder, extra_postargs=["-fopenmp"])
            except (CCompilerError, ExecError, PlatformError):
                return False
        return True


# Free-threaded Python has no limited API, so its wheels suit only the version that built them.
limited_api = not sysconfig.get_config_var("Py_GIL_DISABLED")
sources = Path("ropecore/csrc")
setup(
    packages=packages,
    package_dir=package_dir,
    package_data={
        "": ["py.typed", "*.pyi", "vectors/*.json"],
        "ropecore_tools.cli": ["template/**/*"],
    },
    include_package_data=False,
    entry_points=entry_points,
    ext_modules=[
        Extension(
            "ropecore._native",
            sources=sorted(path.as_posix() for path in sources.glob("*.c")),
            depends=sorted(path.as_posix() for path in sources.glob("*.h")),
            define_macros=[("Py_LIMITED_API", "0x030B0000")] if limited_api else [],
            # The source says where to fuse a multiply and an add, so that results do not vary.
            extra_compile_args=["-O3", "-g0", "-ffp-contract=off", "-fvisibility=hidden"],
            libraries=["m"],
            py_limited_api=limited_api,
            optional=True,
        )
    ],
    cmdclass={"build_ext": BuildExtension},
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if limited_api else {},
)
