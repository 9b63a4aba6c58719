"""Model files on the Hugging Face Hub."""

import os
import re
from pathlib import Path, PurePosixPath

from nirvis.errors import InputError, require_extra
from nirvis.io.cache import get_cache_directory

_HUB_PREFIX = "hf:/"  # pathlib collapses the two slashes of hf:// to one
_HUB_URL_PATTERN = re.compile(r"hf://?(?P<repository>[\w.-]+/[\w.-]+)(@(?P<revision>[\w.-]+))?/(?P<file_name>.+)")


def is_hub_url(source: str | os.PathLike[str]) -> bool:
    return os.fspath(source).startswith(_HUB_PREFIX)


def resolve_model_path(source: str | os.PathLike[str]) -> Path:
    """Return the local path of a model file. `hf://owner/repository[@revision]/file` is downloaded into the cache.

    Raises:
        InputError: the URL is malformed, or its file is neither in the cache nor on the Hub.
    """
    if not is_hub_url(source):
        return Path(source).expanduser()
    match = _HUB_URL_PATTERN.fullmatch(os.fspath(source))
    if not match or not all(
        _is_relative_path(part or "main") for part in match.group("repository", "revision", "file_name")
    ):
        raise InputError(f"{source} does not name a file. Write hf://owner/repository/file.")
    require_extra("train", "An hf:// model", "huggingface_hub")
    repository, revision, file_name = match.group("repository", "revision", "file_name")
    path = _download_file(repository, revision, file_name)
    if path.suffix.lower() == ".onnx":
        for location in _list_external_data(path):
            _download_file(repository, revision, str(PurePosixPath(file_name).parent / location))
    return path


def _is_relative_path(text: str) -> bool:
    return not text.startswith("/") and ".." not in PurePosixPath(text).parts


def _download_file(repository: str, revision: str | None, file_name: str) -> Path:
    import huggingface_hub

    # Not the Hub's own cache: it consists of symbolic links, which onnx rejects as external data.
    directory = get_cache_directory() / "models" / repository / (revision or "main")
    try:
        return Path(huggingface_hub.hf_hub_download(repository, file_name, revision=revision, local_dir=directory))
    except Exception as error:  # the errors of the Hub and of its HTTP client have no common base class
        cause = re.split(r"\. |\n", str(error).strip())[0].rstrip(".") or type(error).__name__
        raise InputError(
            f"hf://{repository}/{file_name} cannot be downloaded ({cause:.200}). "
            "Check the name and the connection. For a private or gated repository, run `hf auth login`."
        ) from None


def _list_external_data(path: Path) -> list[str]:
    import onnx
    from google.protobuf.message import DecodeError

    try:
        initializers = onnx.load(path, "protobuf", load_external_data=False).graph.initializer
    except DecodeError:
        return []  # load_model reports it
    locations = {entry.value for tensor in initializers for entry in tensor.external_data if entry.key == "location"}
    return sorted(filter(_is_relative_path, locations))
