"""The releases of a host that ropecore was tested with. vLLM imports this in every process."""

import sys
from typing import NamedTuple

from ropecore import ConfigError


class Releases(NamedTuple):
    """For example, `Releases("diffusers", "0.43", "0.44")`. Each bound covers its own patches."""

    package: str
    oldest: str
    newest: str

    def note(self) -> str:
        """A sentence to end a refusal with, after a space. Empty under a tested release."""
        if not self._side():
            return ""
        tested = " to ".join(dict.fromkeys((self.oldest, self.newest)))
        return (
            f" This is {self.package} {self._installed()}, and ropecore was tested with "
            f"{self.package} {tested}."
        )

    def require(self) -> None:
        """Refuse an older release. A newer one gets its chance, since every patch is verified."""
        if self._side() < 0:
            raise ConfigError(f"Upgrade {self.package}.{self.note()}")

    def _installed(self) -> str:
        if version := getattr(sys.modules.get(self.package), "__version__", None):
            return str(version)
        import importlib_metadata

        try:
            return importlib_metadata.version(self.package)
        except importlib_metadata.PackageNotFoundError:
            return "of an unknown release"

    def _side(self) -> int:
        """-1 for an older release, 0 for a tested one, and 1 for any other."""
        from packaging.version import InvalidVersion, Version

        try:
            release = Version(self._installed()).release
        except InvalidVersion:
            return 1
        oldest, newest = Version(self.oldest).release, Version(self.newest).release
        if not any(release):  # A build from source, with no tag.
            return 1
        return -1 if release < oldest else int(release[: len(newest)] > newest)
