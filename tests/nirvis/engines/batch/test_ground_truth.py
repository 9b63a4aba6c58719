"""The ground-truth passes against the pixels of both engines. OpenCV projects, and markers are found in the image."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from nirvis.config.people import PopulationSettings
from nirvis.config.spec import Spec
from nirvis.geometry.raster import rasterize_uvs
from nirvis.heads.head import Head, MaterialTextures, MaterialType, Part, make_constant_texture
from nirvis.heads.procedural import generate_person
from nirvis.optics.frame_camera import FrameParameters
from nirvis.pipeline.renderer import Renderer
from nirvis.sampling.appearance import Appearance
from nirvis.sampling.passes import describe_landmarks
from nirvis.sampling.shots import HeadPose, LightParameters, SensorParameters, Shot, ViewParameters
from tests.support.shapes import LANDMARKS, make_square_mesh

MAX_ERROR_PX = 0.5
SHOT = Shot(
    LightParameters("uniform.hdr", flood_ratio=0.1, nir_background_gain=0),
    HeadPose(12, -15, 6),
    distance_m=0.4,
    captures=dict.fromkeys(("vis", "nir"), SensorParameters(exposure=0.01)),  # low, so that no marker clips
    view=ViewParameters(elevation_deg=-20, crop_zoom=0.9, crop_shift_x_px=3, crop_shift_y_px=-2),
    frame=FrameParameters(fov_deg=62, k1=-0.3, k2=0.1, face_x=0.9, face_y=0.15),
)
FRAMINGS = {
    "aligned": {"size": 112},
    "frame": {"camera": {"framing": "frame", "distance_m": 0.4}, "frame": {"width": 200, "height": 150}},
}
MARKED_INDICES = [19, 24, 27, 30, 51, 57]  # on both brows, the nose and both lips


@pytest.fixture(params=["batch", pytest.param("cycles", marks=pytest.mark.cycles)])
def render(request, environments):
    renderer = Renderer(engine=request.getfixturevalue(f"{request.param}_engine"))

    def render_pair(head, shot, framing, passes):
        sensor = {"enabled": False, "encoding": "linear16"}
        spec = Spec(environments=environments._directory, passes=passes, sensor=sensor, nir_model="paper")
        (pair,) = renderer.render_shots(head, spec.apply_overrides(FRAMINGS[framing]), [shot])
        return pair

    return render_pair


def paint_markers(mesh, points, sigma_m, size):
    """Return a black part with a Gaussian spot at each of the (K, 3) `points`."""
    raster = rasterize_uvs(mesh.uvs, (size, size))
    positions = raster.interpolate_attributes(mesh.vertices[mesh.triangles[raster.triangle_indices]])
    spots = np.exp(-0.5 * np.square((positions[:, None] - points) / sigma_m).sum(axis=2)).sum(axis=1)
    textures = MaterialTextures(cv2.merge([np.float32(raster.scatter_to_image(spots))] * 3), make_constant_texture(0))
    return Part("markers", MaterialType.TEETH, mesh, textures)


def project_points(points, camera):
    arguments = (np.array(camera[key]) for key in ("rvec", "t", "K", "distortion"))
    return cv2.projectPoints(np.float64(points), *arguments)[0][:, 0]


def find_marker(image, estimate_px, radius_px=3):
    """Return the centroid of the spot within `radius_px` of `estimate_px`."""
    x, y = np.rint(estimate_px).astype(int)
    patch = np.float32(image[y - radius_px : y + radius_px + 1, x - radius_px : x + radius_px + 1])
    moments = cv2.moments(np.maximum(patch - 0.2 * patch.max(), 0))
    return np.array([moments["m10"], moments["m01"]]) / moments["m00"] + (x - radius_px, y - radius_px)


@pytest.mark.parametrize("framing", FRAMINGS)
def test_camera_depth_and_normals_reproject_onto_the_image(render, framing):
    markers = np.array([(x, 0, z) for x in (-0.05, 0, 0.05) for z in (-0.08, -0.03, 0.02)])
    head = Head((paint_markers(make_square_mesh(0.16, center=(0, 0, -0.03)), markers, 0.0025, 256),), LANDMARKS)
    pair = render(head, SHOT, framing, "depth,normal")
    camera, depth, normals = (pair.passes[name] for name in ("camera", "depth", "normal"))
    assert depth.shape == normals.shape[:2] == pair.images["nir"].shape == (camera["height"], camera["width"])
    rotation, intrinsics, distortion = (np.array(camera[key]) for key in ("R", "K", "distortion"))
    for marker, expected_px in zip(markers, project_points(markers, camera), strict=True):
        marker_px = find_marker(pair.images["nir"], expected_px)
        assert np.linalg.norm(marker_px - expected_px) < MAX_ERROR_PX
        # The depth at the rendered marker unprojects to the marker's position on the card.
        ray = np.append(cv2.undistortPoints(marker_px[None, None], intrinsics, distortion), 1)
        point = rotation.T @ (ray * cv2.getRectSubPix(depth, (1, 1), tuple(marker_px)).item() - camera["t"])
        assert abs(point[1]) < 1e-4
        assert np.linalg.norm(point - marker) < MAX_ERROR_PX * SHOT.distance_m / intrinsics[0, 0]
        column, row = np.rint(marker_px).astype(int)
        assert np.float64(normals[row, column]) == pytest.approx(rotation @ (0, -1, 0), abs=2e-3)
    assert not normals[depth == 0].any() and depth[0, 0] == 0


@pytest.fixture(scope="module")
def marked_head():
    """A generated person's skin, with a spot painted at some landmarks of the neutral face."""
    person = generate_person(0, "marked", PopulationSettings(), 32)
    skin = replace(person, parts=person.parts[:1], variant_sets={})
    points = np.array(describe_landmarks(skin, Appearance(), SHOT.compute_camera(skin, Spec()))["points_3d"])
    (part,) = skin.parts
    markers = paint_markers(part.mesh, points[MARKED_INDICES], 0.0018, 768)
    textures = replace(markers.textures, regions=part.textures.regions)
    return replace(skin, parts=(replace(part, textures=textures),))


@pytest.mark.parametrize("framing", FRAMINGS)
def test_landmarks_stay_on_the_skin_in_an_expression(render, marked_head, framing):
    look = Appearance(morphs={"jaw_open": 0.4, "smile_left": 0.6, "brows_outer_up": 1.0})
    pair = render(marked_head, replace(SHOT, look=look), framing, "landmarks")
    landmarks = pair.passes["landmarks"]
    points = np.array(landmarks["points"])
    assert project_points(landmarks["points_3d"], pair.passes["camera"]) == pytest.approx(points, abs=0.01)
    for index in MARKED_INDICES:
        assert landmarks["visible"][index]
        assert np.linalg.norm(find_marker(pair.images["nir"], points[index]) - points[index]) < MAX_ERROR_PX
