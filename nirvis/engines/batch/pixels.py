"""The pixels of a batch of shots as the lanes of a kernel."""

from __future__ import annotations

import drjit as dr
import mitsuba as mi

from nirvis.heads.head import Array

from .buffers import make_opaque

# Consecutive lanes form a square tile, so that the rays of one packet stay close together.
_TILE_SIDE = 4


class PixelGrid:
    """One lane for each pixel of `shot_count` images of one (height, width) `shape`, padded to whole tiles."""

    def __init__(self, shot_count: int, shape: tuple[int, int]) -> None:
        self._shot_count, self._shape = shot_count, shape
        self._tile_counts = row_count, column_count = [-(-length // _TILE_SIDE) for length in shape]
        self._last_pixel = mi.Vector2i(*(mi.Int32(make_opaque(length - 1)) for length in shape[::-1]))
        self._tile_row_count, self._tile_column_count = make_opaque(row_count), make_opaque(column_count)
        self.index = dr.arange(mi.UInt32, shot_count * row_count * column_count * _TILE_SIDE**2)
        tile = self.index // _TILE_SIDE**2
        tile_row = tile // self._tile_column_count
        self.shot = tile_row // self._tile_row_count
        corner = mi.Vector2u(tile - tile_row * self._tile_column_count, tile_row - self.shot * self._tile_row_count)
        self.coordinates = mi.Vector2i(
            corner * _TILE_SIDE + mi.Vector2u(self.index, self.index // _TILE_SIDE) % _TILE_SIDE
        )
        dr.eval(self.shot, self.coordinates)

    def locate_pixel(self, coordinates: mi.Vector2i) -> tuple[mi.UInt32, mi.Bool]:
        """Return the lane of the nearest pixel in each lane's own image, and whether `coordinates` are inside it."""
        clamped = dr.clip(coordinates, 0, self._last_pixel)
        column, row = mi.Vector2u(clamped)
        tile = (self.shot * self._tile_row_count + row // _TILE_SIDE) * self._tile_column_count + column // _TILE_SIDE
        index = (tile * _TILE_SIDE + row % _TILE_SIDE) * _TILE_SIDE + column % _TILE_SIDE
        return index, dr.all(clamped == coordinates)

    def download_images(self, buffer: mi.Float) -> Array:
        """Return a buffer with one record for each lane as (shot count, height, width, record length) images."""
        (height, width), padded_shape = self._shape, (count * _TILE_SIDE for count in self._tile_counts)
        tiles = buffer.numpy().reshape(self._shot_count, *self._tile_counts, _TILE_SIDE, -1)
        return tiles.swapaxes(2, 3).reshape(self._shot_count, *padded_shape, -1)[:, :height, :width]
