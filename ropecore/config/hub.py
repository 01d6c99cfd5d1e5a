"""Downloads a config from the Hugging Face Hub, and says why where that fails."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from ropecore.config.jsontext import GGUF
from ropecore.errors import ConfigError, show
from ropecore.forking import importing

NO_CONFIG = "has no config.json, params.json or transformer/config.json"

_NAME = r"\w[\w.-]*"
_ID = re.compile(
    rf"(?P<repo>{_NAME}(/{_NAME})?)(?P<path>(/{_NAME})*)/?(@(?P<revision>\S+))?", re.ASCII
)
_FILE_SUFFIXES = (".json", ".safetensors", ".bin", ".gguf", ".pt", ".pth", ".txt")
_STATUS = {
    401: "It did not accept the token. Run `hf auth login`",
    403: "Access is forbidden. Check the token's permissions, and any proxy on the way",
    429: "There were too many requests. Wait and try again, or run `hf auth login` for more",
    500: "The Hub itself has a fault. Try again later",
}


@dataclass
class Repo:
    name: str
    repo_id: str
    revision: str | None
    folder: str
    file: str | None
    is_offline: bool = False
    """Once the Hub has failed to answer, only the cache is asked."""

    def fetch(self, file: str) -> tuple[Path, str] | None:
        """The local copy of a file and its name in messages, or None if there is no such file."""
        with importing():
            from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

        name = self.name if file in (self.file, "config.json") else f"{self.name} ({file})"
        try:
            path = hf_hub_download(
                self.repo_id,
                self.folder + file,
                revision=self.revision,
                local_files_only=self.is_offline,
            )
        except errors.GatedRepoError:
            cause = "the Hub repository is gated. Accept its terms and run `hf auth login`"
        except errors.RepositoryNotFoundError:
            cause = (
                "no such file, folder or Hub repository. Check the name, and for a private "
                "repository run `hf auth login`"
            )
        except errors.RevisionNotFoundError:
            cause = f"the Hub repository has no revision {show(self.revision)}"
        except errors.LocalEntryNotFoundError as error:
            self.is_offline = True
            # The cache records a file's true absence. Without that, the next file is no stand-in.
            if try_to_load_from_cache(self.repo_id, self.folder + file, revision=self.revision):
                return None
            cause = _refusal(error.__cause__) or (
                f"is not a local path, its {file} is not in the Hub cache, and the Hub cannot be "
                "reached. Check the name, the network and HF_HUB_OFFLINE. Or pass a local config, "
                f"or name a cached file, as in {self.repo_id}/transformer/config.json"
            )
        except errors.EntryNotFoundError:
            return None
        except Exception as error:  # The HTTP client's own errors differ between hub releases.
            other = f"is not a local path, and the Hub did not serve it: {show(str(error))}"
            raise ConfigError(f"{self.name}: {_refusal(error) or other}.") from error
        else:
            return Path(path), name
        raise ConfigError(f"{self.name}: {cause}.")

    def nothing_found(self) -> ConfigError:
        lacks = f"has no {self.file}" if self.file else NO_CONFIG
        where = f" in {self.folder}" if self.folder else ""
        hint = f" By its name, it {GGUF}" if "gguf" in self.repo_id.lower() else ""
        return ConfigError(f"{self.name}: the Hub repository {lacks}{where}.{hint}")


def parse(text: str, revision: str | None, subfolder: str | None) -> Repo | None:
    """What "owner/model/subfolder/file.json@revision" names, or None if it is no Hub id."""
    found = _ID.fullmatch(text)
    if found is None or found["repo"].endswith(_FILE_SUFFIXES):
        return None
    if found["path"] and os.path.isdir(text.partition("/")[0]):  # A local path, mistyped.
        return None
    if revision and found["revision"] not in (None, revision):
        raise ConfigError(f"{text}: revision={show(revision)} names another revision.")
    if subfolder and not re.fullmatch(f"{_NAME}(/{_NAME})*/?", subfolder):
        raise ConfigError(f"subfolder is {show(subfolder)}; it must be a folder's path in {text}.")
    steps = [step for step in f"{found['path']}/{subfolder or ''}".split("/") if step]
    file = steps.pop() if steps and steps[-1].endswith(_FILE_SUFFIXES) else None
    if file and not file.endswith(".json"):
        problem = GGUF if file.endswith(".gguf") else "is no JSON file. Pass the config."
        raise ConfigError(f"{text}: {problem}")
    folder = "".join(f"{step}/" for step in steps)
    return Repo(text, found["repo"], revision or found["revision"], folder, file)


def _refusal(error: BaseException | None) -> str | None:
    """The Hub's answer, if it gave one. Its client reports those as a lost connection."""
    status = getattr(getattr(error, "response", None), "status_code", None)
    if status is None:
        return None
    advice = _STATUS.get(min(status, 500), "Check the name")
    return f"the Hub answered with HTTP {status}. {advice}, or pass a local config.json"
