"""Matches a render to a photo: a shot with the photo's pose, and the photo warped to that shot's camera."""

import cv2
import numpy as np

from nirvis.geometry.alignment import fit_similarity
from nirvis.heads.head import Array
from nirvis.heads.procedural.template import load_template
from nirvis.heads.reconstruction.portrait import Portrait
from nirvis.heads.reconstruction.pose import PIVOT, Pose
from nirvis.optics.camera import PinholeCamera
from nirvis.optics.environments import DAYLIGHT_ENVIRONMENT
from nirvis.photos.warping import warp_image
from nirvis.sampling.appearance import Appearance
from nirvis.sampling.shots import HeadPose, LightParameters, Shot

_DEFAULT_LIGHTS = LightParameters(DAYLIGHT_ENVIRONMENT, rotation_deg=90)
_MIN_MORPH_WEIGHT = 0.01


def make_shot_from_pose(pose: Pose, lights: LightParameters = _DEFAULT_LIGHTS) -> Shot:
    """Return a shot with the yaw, pitch, distance and expression of a fitted `pose`. Alignment removes its roll."""
    x, y, z = pose.camera.axes[:, 2]
    head_pose = HeadPose(float(np.degrees(np.arcsin(-x))), float(np.degrees(np.arctan2(-z, -y))))
    morphs = {name: round(weight, 3) for name, weight in pose.morphs.items() if weight > _MIN_MORPH_WEIGHT}
    return Shot(lights, head_pose, float(pose.camera.compute_depth(PIVOT)), Appearance("as photographed", morphs))


def fit_portrait_to_camera(portrait: Portrait, pose: Pose, shape: Array, camera: PinholeCamera) -> Array:
    """Return the (2, 3) similarity from `portrait` to the image of a `camera` that has the same view direction."""
    landmarks = load_template().compute_landmarks(pose.apply_expression(shape))
    return fit_similarity(portrait.get_camera(pose.camera).project_points(landmarks), camera.project_points(landmarks))


def warp_portrait_to_camera(portrait: Portrait, pose: Pose, shape: Array, camera: PinholeCamera) -> Array:
    """Return `portrait` in the framing of `camera`. Pixels outside the photo are black."""
    image = portrait.image * portrait.valid_mask[..., None].astype(np.uint8)
    return warp_image(image, fit_portrait_to_camera(portrait, pose, shape, camera), camera.size, cv2.BORDER_CONSTANT)
