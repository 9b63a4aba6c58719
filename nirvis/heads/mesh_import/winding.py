"""Correction of triangle winding, so that all normals point outward."""

import dataclasses

import numpy as np

from nirvis.geometry.vectors import compute_area_vectors, label_connected_components, sum_by_segment
from nirvis.heads.head import Array

from .report import ImportReport
from .welded_mesh import WeldedMesh

SKULL_CENTRE = np.array([0, 0.07, -0.02], np.float32)


def orient_triangles(mesh: WeldedMesh, face_indices: Array, report: ImportReport) -> WeldedMesh:
    """Flip inward-facing triangles: all of a mirrored export, or some of a scan. `face_indices` face the front."""
    is_inward = compute_area_vectors(mesh.vertices[mesh.triangles[face_indices]])[:, 1] > 0
    if is_inward.mean() < 0.02:
        return mesh
    if is_inward.mean() < 0.98:
        flip_mask = _select_inward_triangles(mesh, face_indices, is_inward)
    else:
        flip_mask = np.ones(len(mesh.triangles), bool)
    report.notes.append(f"{flip_mask.mean():.0%} of the triangles faced inward and were flipped.")
    return dataclasses.replace(
        mesh,
        triangles=np.where(flip_mask[:, None], mesh.triangles[:, ::-1], mesh.triangles),
        uvs=np.where(flip_mask[:, None, None], mesh.uvs[:, ::-1], mesh.uvs),
    )


def _select_inward_triangles(mesh: WeldedMesh, face_indices: Array, is_inward: Array) -> Array:
    """Make the winding consistent within each manifold patch, then orient each patch by a vote.

    The graph has one node for each orientation of each triangle. Two triangles are consistent if they traverse their
    shared edge in opposite directions.
    """
    triangle_count = len(mesh.triangles)
    starts, ends = mesh.triangles.ravel().astype(np.int64), np.roll(mesh.triangles, -1, axis=1).ravel()
    edge_keys = np.minimum(starts, ends) * len(mesh.vertices) + np.maximum(starts, ends)
    order = np.argsort(edge_keys)
    equals_next = np.pad(np.diff(edge_keys[order]) == 0, 1)
    manifold_offsets = np.flatnonzero(equals_next[1:-1] & ~equals_next[:-2] & ~equals_next[2:])
    first_edges, second_edges = order[manifold_offsets], order[manifold_offsets + 1]
    is_inconsistent = starts[first_edges] == starts[second_edges]
    first_triangles, second_triangles = first_edges // 3, second_edges // 3
    first_nodes = np.concatenate([first_triangles, first_triangles + triangle_count])
    second_nodes = np.concatenate(
        [second_triangles + triangle_count * is_inconsistent, second_triangles + triangle_count * ~is_inconsistent]
    )
    labels = label_connected_components(2 * triangle_count, first_nodes, second_nodes)
    original_labels, flipped_labels = labels.reshape(2, triangle_count)
    patch_ids = np.minimum(original_labels, flipped_labels)
    signs = np.where(original_labels == patch_ids, 1, -1)

    # The vote is the signed volume, which for a closed patch such as an eyeball is independent of the centre.
    corners = mesh.vertices[mesh.triangles]
    votes = np.sum(compute_area_vectors(corners) * (corners[:, 0] - SKULL_CENTRE), axis=1)
    votes[face_indices] = np.where(is_inward, -1, 1)
    return sum_by_segment(patch_ids, (votes * signs)[:, None], 2 * triangle_count)[patch_ids, 0] * signs < 0
