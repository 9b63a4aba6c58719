"""The image files near a mesh, which are candidates for its textures."""

import functools
from collections import defaultdict
from pathlib import Path

from . import naming
from .catalog import Catalog
from .mesh_versions import HeadEntry

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tga", ".tif", ".tiff", ".exr", ".bmp", ".webp")

_TEXTURE_DIRECTORY_TOKENS = naming.parse_token_set("texture textures tex map maps image images material materials fbm")
_MAX_SEARCH_DEPTH = 3
_MAX_ANCESTOR_LEVELS = 2  # from "anna/source/obj" to "anna/textures"
_MIN_COLLECTION_SIZE = 12  # of this many subdirectories beside a mesh, only texture directories are searched


class ImageIndex:
    """Lists the images near each head of `catalog`. In a shared directory, an image belongs to the person it names."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._get_nearby_images = functools.cache(self._list_nearby_images)
        self._get_images_by_person = functools.cache(self._group_images_by_person)

    def list_images(self, entry: HeadEntry) -> list[Path]:
        directory = entry.mesh_path.parent
        if entry.shares_directory:
            return self._get_images_by_person(directory).get(naming.tokenize_name(entry.person), [])
        return self._get_nearby_images(directory)

    def _list_nearby_images(self, directory: Path) -> list[Path]:
        images = self._search_directory(directory, _MAX_SEARCH_DEPTH)
        directory = directory if directory.name else directory.absolute()
        for _ in range(_MAX_ANCESTOR_LEVELS):
            if naming.extract_person_from_directory(directory.name):
                break
            directory = directory.parent
            if not self._catalog.list_entries(directory):
                images += self._search_subdirectories(directory, _MAX_SEARCH_DEPTH, textures_only=True)
        return list(dict.fromkeys(images))

    def _search_directory(self, directory: Path, depth: int) -> list[Path]:
        listing = self._catalog.list_directory(directory)
        images = [directory / name for key, name in listing.files.items() if key.endswith(IMAGE_SUFFIXES)]
        if depth:
            is_collection = depth == _MAX_SEARCH_DEPTH and len(listing.directories) >= _MIN_COLLECTION_SIZE
            images += self._search_subdirectories(directory, depth, textures_only=is_collection)
        return images

    def _search_subdirectories(self, directory: Path, depth: int, *, textures_only: bool) -> list[Path]:
        images = []
        for name in self._catalog.list_directory(directory).directories:
            if not textures_only or _TEXTURE_DIRECTORY_TOKENS.intersection(naming.tokenize_name(name)):
                listing = self._catalog.list_directory(directory / name)
                if not listing.mesh_names and not listing.is_dataset:
                    images += self._search_directory(directory / name, depth - 1)
        return images

    def _group_images_by_person(self, directory: Path) -> dict[tuple[str, ...], list[Path]]:
        persons = {naming.tokenize_name(entry.person) for entry in self._catalog.list_entries(directory)}
        lengths = sorted({len(person) for person in persons if person}, reverse=True)
        images_by_person = defaultdict(list)
        for image in self._get_nearby_images(directory):
            names = map(naming.extract_person_from_file, (image.stem, image.parent.name))
            ngrams = (
                tokens[start : start + length]
                for tokens in map(naming.tokenize_name, names)
                for start in range(len(tokens))
                for length in lengths
            )
            images_by_person[next((ngram for ngram in ngrams if ngram in persons), ())].append(image)
        return images_by_person
