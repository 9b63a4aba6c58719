"""A directory of environment maps: listing, validation, decoding and caching."""

import functools
import hashlib
import io
import re
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np

from nirvis.errors import InputError, require_extra, translate_write_errors
from nirvis.heads.head import Array
from nirvis.io.files import hash_file, write_atomic
from nirvis.io.images import read_image
from nirvis.io.layout import walk_files

from .environment_map import DirectionalLights, EnvironmentMap, decompose_environment
from .spectra import LightKind

# Two of the default maps, for previews and comparisons that need a fixed light.
DAYLIGHT_ENVIRONMENT = "daylight/leadenhall_market.exr"
INDOOR_ENVIRONMENT = "led/autoshop_01.exr"

MAX_FILE_COUNT = 10_000
MAX_FILE_BYTES = 1 << 30
_SUFFIXES = (".exr", ".hdr")
_MAX_CACHED_MAPS = 32  # enough for all default maps, at 6 MB each
_MAX_READER_THREADS = 4  # decoding a 16k map takes 3 GB
_MAX_RADIANCE = 1e7  # replaces infinite values
# The first row with a keyword in a map's relative path gives its kind of light. The default is daylight.
_LIGHT_KIND_KEYWORDS: tuple[tuple[LightKind, set[str]], ...] = (
    ("daylight", {"daylight"}),
    ("tungsten", {"tungsten", "halogen", "incandescent"}),
    ("led", {"led", "fluorescent"}),
    ("tungsten", {"interior"}),
    ("led", {"indoor", "indoors", "night", "office", "room", "studio"}),
)
# The default maps that show daylight outdoors.
_OUTDOOR_ENVIRONMENTS = frozenset(
    f"daylight/{stem}.exr"
    for stem in (
        "aristea_wreck_puresky",
        "chinese_garden",
        "hilly_terrain_01",
        "kloppenheim_05",
        "modern_buildings_2",
        "noon_grass",
        "phalzer_forest_01",
        "rainforest_trail",
    )
)


def find_default_environments() -> Path:
    """Return the directory of the default environment maps, which are part of this package."""
    return Path(__file__).with_name("default_environments")


def find_blender_environments() -> Path:
    """Return the directory of Blender's eight environment maps, the default of 0.3.0, without importing bpy.

    Raises:
        InputError: bpy is not installed, or lacks its data files.
    """
    if bpy := sys.modules.get("bpy"):
        return Path(bpy.utils.system_resource("DATAFILES"), "studiolights", "world")
    require_extra("cycles", "Reading Blender's environment maps", "bpy")
    module = find_spec("bpy")
    origin = module and module.origin
    directories = sorted(Path(origin).parent.glob("*/datafiles/studiolights/world")) if origin else []
    if not directories:
        raise InputError("bpy has no datafiles/studiolights/world directory. Reinstall it.")
    return directories[-1]


def select_night_environments(names: Sequence[str]) -> Sequence[str]:
    """Return the maps among `names` that have artificial light, or all of them if there are none."""
    return [name for name in names if infer_light_kind(name) != "daylight"] or names


def select_sunlit_environments(names: Sequence[str]) -> Sequence[str]:
    """Return the default outdoor maps among `names`, or else the daylight maps, or else all of them."""
    outdoor_names = [name for name in names if name in _OUTDOOR_ENVIRONMENTS]
    return outdoor_names or [name for name in names if infer_light_kind(name) == "daylight"] or names


@functools.lru_cache(MAX_FILE_COUNT)
def infer_light_kind(name: str) -> LightKind:
    """Return the kind of light that the words in `name`, a map's relative path, indicate."""
    words = set(re.findall("[a-z]+", name.lower()))
    return next((kind for kind, keywords in _LIGHT_KIND_KEYWORDS if words & keywords), "daylight")


class EnvironmentLibrary:
    """The environment maps in a directory and its subdirectories.

    Attributes:
        names: The sorted POSIX paths of the maps, relative to the directory.
        load_map: Returns the `EnvironmentMap` for a name, and keeps the most recently used ones in memory.
        cache_directory: Where decomposed maps are stored, so that all processes decode a large file only once.
    """

    def __init__(self, directory: str | None, cache_directory: Path | None = None) -> None:
        """List the maps in `directory`. It may also be one file, or None for the default maps.

        Raises:
            InputError: `directory` does not exist, or contains no maps or more than `MAX_FILE_COUNT`.
        """
        root = Path(directory) if directory else find_default_environments()
        self.names = _list_map_names(root)
        self._directory, self.cache_directory = root if root.is_dir() else root.parent, cache_directory
        self.load_map = functools.lru_cache(_MAX_CACHED_MAPS)(self._load_map)

    def compute_hash(self) -> str:
        """Return a hex digest of the names and contents of all maps."""
        with ThreadPoolExecutor() as executor:
            digests = zip(self.names, executor.map(hash_file, map(self._get_path, self.names)), strict=True)
            return hashlib.sha256(b"".join(ascii(name).encode() + digest for name, digest in digests)).hexdigest()

    def validate_files(self, thread_count: int) -> Iterator[str]:
        """Decode every map, into `cache_directory` if there is one, and yield its name.

        Raises:
            InputError: `read_radiance` rejects a map.
        """

        def validate_file(name: str) -> str:
            (self.load_map if self.cache_directory else self.read_radiance)(name)
            return name

        with ThreadPoolExecutor(min(thread_count, _MAX_READER_THREADS)) as executor:
            yield from executor.map(validate_file, self.names)

    def read_radiance(self, name: str) -> Array:
        """Return the full-resolution (H, W, 3) map. NaN, and the negative values of lossy compression, become 0.

        Raises:
            InputError: The file is too large, corrupt, not equirectangular or completely black.
        """
        path = self._get_path(name)
        image = read_image(path)
        height, width = image.shape[:2]
        if abs(width / height - 2) > 0.1:
            raise InputError(f"{path} is {width}x{height}. An environment map must be 2:1 equirectangular.")
        image = np.repeat(image[..., None], 3, axis=2) if image.ndim == 2 else np.ascontiguousarray(image[..., :3])
        np.clip(cv2.patchNaNs(image), 0, _MAX_RADIANCE, out=image)
        if not image.max():
            raise InputError(f"{path} is completely black, so it emits no light. Remove it.")
        return image

    def _get_path(self, name: str) -> Path:
        path = self._directory / name
        if not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is not a file of at most {MAX_FILE_BYTES >> 20} MB. Use a smaller map.")
        return path

    def _load_map(self, name: str) -> EnvironmentMap:
        if self.cache_directory is None:
            return decompose_environment(self.read_radiance(name))
        cache_path = self.cache_directory / f"{self.names.index(name)}.npz"
        if not cache_path.exists():
            _write_cached_map(cache_path, decompose_environment(self.read_radiance(name)))
        with np.load(cache_path) as arrays:
            lights = DirectionalLights(arrays["directions"], arrays["irradiance"], arrays["angles"])
            return EnvironmentMap(arrays["backdrop"], arrays["rest"], lights)


def stat_environments(directory: str) -> list[tuple[str, int, int]]:
    """Return the name, the size and the change time of each map in `directory`, which may also be one file."""
    root = Path(directory)
    statuses = {name: (root / name if root.is_dir() else root).stat() for name in _list_map_names(root)}
    return [(name, status.st_size, status.st_ctime_ns) for name, status in statuses.items()]


def _list_map_names(root: Path) -> list[str]:
    if not root.exists():
        raise InputError(f"{root} does not exist. Set environments to a directory of .hdr or .exr files.")
    file_names = map(str, walk_files(root)) if root.is_dir() else [root.name]
    names = sorted(name for name in file_names if name.lower().endswith(_SUFFIXES))
    if len(names) > MAX_FILE_COUNT:
        raise InputError(f"{root} contains more than {MAX_FILE_COUNT:,} environment maps. Use a smaller directory.")
    if not names:
        raise InputError(f"{root} contains no .hdr or .exr file. Set environments to a directory that does.")
    return names


def _write_cached_map(path: Path, environment_map: EnvironmentMap) -> None:
    buffer, lights = io.BytesIO(), environment_map.directional_lights
    np.savez(buffer, backdrop=environment_map.background, rest=environment_map.residual, **vars(lights))
    with translate_write_errors(path.parent):
        # Only two levels, so that a process cannot recreate a dataset directory that was deleted.
        path.parent.parent.mkdir(exist_ok=True)
        path.parent.mkdir(exist_ok=True)
    write_atomic(path, buffer.getvalue())
