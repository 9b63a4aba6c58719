"""Matches the paths in a list file to the photos in a directory."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import PurePosixPath

from nirvis.errors import InputError
from nirvis.io.lists import has_image_suffix
from nirvis.io.paths import fold_name, parse_portable_path


class PhotoPathIndex:
    """Looks up the relative paths `photos` regardless of letter case, suffix and leading directories."""

    def __init__(self, photos: Iterable[PurePosixPath]) -> None:
        self._photos_by_path: dict[str, PurePosixPath] = {}
        self._photos_by_trailing_stem: dict[str, list[PurePosixPath]] = defaultdict(list)
        for photo in photos:
            self._photos_by_path[fold_name(str(photo))] = photo
            parts = fold_name(str(photo.with_suffix(""))).split("/")
            for start in range(len(parts)):
                self._photos_by_trailing_stem["/".join(parts[start:])].append(photo)

    def find_photo(self, listed_path: str, origin: str) -> PurePosixPath | None:
        """Return the photo that `listed_path` names, or None.

        Raises:
            InputError: `listed_path` matches several photos. The message starts with `origin`.
        """
        path = fold_name(str(parse_portable_path(listed_path)))
        if path in self._photos_by_path:
            return self._photos_by_path[path]
        matches = self._photos_by_trailing_stem.get(path.rpartition(".")[0] if has_image_suffix(path) else path, [])
        if len(matches) > 1:
            raise InputError(f"{origin}: {listed_path} matches both {matches[0]} and {matches[1]}. Give its full path.")
        if matches:
            return matches[0]
        # The list may include directories above the photo directory.
        trailing_paths = (path.split("/", start)[-1] for start in range(1, path.count("/") + 1))
        return next(filter(None, map(self._photos_by_path.get, trailing_paths)), None)
