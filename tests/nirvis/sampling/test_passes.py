from dataclasses import replace

import numpy as np
import pytest

from nirvis.config.people import PopulationSettings
from nirvis.config.spec import Spec
from nirvis.heads.body import add_body
from nirvis.heads.face_landmarks import locate_face_landmarks
from nirvis.heads.head import MaterialType, Mesh, Part, make_constant_texture
from nirvis.heads.procedural import generate_person
from nirvis.sampling.appearance import Appearance
from nirvis.sampling.passes import describe_landmarks, render_depth_and_normals
from nirvis.sampling.shots import HeadPose, LightParameters, Shot
from tests.support.shapes import make_card_head, make_square_mesh

SHOT = Shot(LightParameters("sky.hdr"), distance_m=1)
PORTRAIT = Spec(camera={"framing": "portrait"})


@pytest.fixture(scope="module")
def head():
    """A generated person's skin and eyes."""
    person = generate_person(0, "passes", PopulationSettings(), 32)
    parts = tuple(part for part in person.parts if part.material_type in (MaterialType.SKIN, MaterialType.EYE))
    return replace(person, parts=parts, variant_sets={})


def compute_landmarks(head, spec=PORTRAIT, **shot_fields):
    shot = replace(SHOT, **shot_fields)
    landmarks = describe_landmarks(head, shot.look, shot.compute_camera(head, spec))
    return {key: np.array(value) for key, value in landmarks.items()}


def test_landmarks_have_the_order_of_ibug(head):
    landmarks = compute_landmarks(head)
    points, (x, y) = landmarks["points_3d"], landmarks["points"].T
    five_points = [points[36:42].mean(axis=0), points[42:48].mean(axis=0), *points[[30, 48, 54]]]
    assert np.array(five_points)[:, ::2] == pytest.approx(head.landmarks[:, ::2], abs=0.002)
    for indices in (range(3, 14), range(17, 27), range(31, 36), range(36, 40), range(42, 46), range(48, 55)):
        assert (np.diff(x[indices]) > 0).all()
    for indices in (range(6), range(16, 10, -1)):  # beside the ears, the jaw's outline is vertical
        assert (np.diff(y[indices]) > 0).all()
    assert (np.diff(y[[19, 37, 41, 30, 33, 51, 62, 57, 8]]) > 0).all()
    left, top, right, bottom = landmarks["box"]
    assert (left, right, bottom) == pytest.approx((x.min(), x.max(), y.max()), abs=0.01) and top < y.min() - 5


def test_landmarks_follow_a_blink_and_an_open_jaw(head):
    neutral = compute_landmarks(head)["points_3d"]
    moved = compute_landmarks(head, look=Appearance(morphs={"blink": 1.0, "jaw_open": 0.5}))["points_3d"]
    assert neutral[37, 2] - neutral[41, 2] > 0.004 > 0.002 > abs(moved[37, 2] - moved[41, 2])
    assert neutral[62, 2] - neutral[66, 2] < 0.003 < 0.008 < moved[62, 2] - moved[66, 2]


def test_visibility_accounts_for_pose_occluders_and_the_image_border(head):
    assert compute_landmarks(head)["visible"][2:15].all() and compute_landmarks(head)["visible"][17:].all()
    visible = compute_landmarks(head, pose=HeadPose(yaw_deg=80))["visible"]
    assert visible[[2, 4, 17, 30, 36, 48]].all() and not visible[[12, 14, 26, 45, 54]].any()
    screen = Part(
        "screen", MaterialType.CLOTHES, make_square_mesh(0.08, center=(0, -0.06, -0.09)), head.parts[0].textures
    )
    visible = compute_landmarks(replace(head, parts=(*head.parts, screen)))["visible"]
    assert visible[17:31].all() and not visible[48:].any()
    cropped = compute_landmarks(head, view=replace(SHOT.view, crop_zoom=2, crop_shift_y_px=28))
    assert cropped["points"][8, 1] > 112 and not cropped["visible"][8] and cropped["visible"][27]


def test_landmarks_of_another_topology_are_found_by_fitting(head):
    skin = head.parts[0]
    reordered = Mesh(skin.mesh.vertices, skin.mesh.triangles[::-1], skin.mesh.uvs[::-1])
    imported = replace(head, parts=(replace(skin, mesh=reordered),))
    errors = np.linalg.norm(locate_face_landmarks(imported).points - locate_face_landmarks(head).points, axis=1)
    assert np.median(errors) < 0.001 and errors[17:68].max() < 0.003


def test_depth_passes_through_lenses_and_transparent_texels():
    (card,) = make_card_head().parts
    half_opaque = replace(card.textures, opacity=np.float32([[0, 1]]))
    screen = Part("screen", MaterialType.HAIR, make_square_mesh(center=(0, -0.05, 0)), half_opaque)
    lens_textures = replace(card.textures, diffuse=make_constant_texture(1, 1, 1))
    lens = Part("lens", MaterialType.LENS, make_square_mesh(center=(0, -0.1, 0)), lens_textures)
    head = replace(make_card_head(), parts=(card, screen, lens))
    camera = SHOT.compute_camera(head, Spec())
    depth, normals = render_depth_and_normals(head, Appearance(), camera)
    assert depth[:, :50] == pytest.approx(-camera.position[1]) and depth[:, 62:] == pytest.approx(depth[0, 0] - 0.05)
    assert np.abs(normals - np.array([0, 0, -1])).max() < 1e-3


@pytest.mark.parametrize("min_z", [-0.11, -0.3], ids=["face mask", "bust"])
def test_body_continues_an_imported_head_to_the_feet(head, min_z):
    skin = head.parts[0]
    vertices = np.maximum(skin.mesh.vertices, np.float32([-1, -1, min_z]))
    whole = add_body(replace(head, parts=(replace(skin, mesh=replace(skin.mesh, vertices=vertices)),)))
    spec = Spec(camera={"framing": "frame"}, frame={"width": 96, "height": 256, "fov_deg": 20, "face_y": 0.05})
    depth, _ = render_depth_and_normals(whole, Appearance(), replace(SHOT, distance_m=3).compute_camera(whole, spec))
    covered_rows = np.flatnonzero((depth > 0).any(axis=1))
    assert (np.diff(covered_rows) == 1).all() and len(covered_rows) > 120  # 90 rows are about a meter
    assert add_body(whole) is whole
