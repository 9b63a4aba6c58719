"""The colours and positions in the pictures of the ground truth."""

import numpy as np

from api.visualization import MASK_COLORS, colorize_depth, colorize_normals, draw_landmarks
from nirvis.sampling.masks import MaskLabel


def test_every_mask_label_has_its_own_colour():
    assert len({MASK_COLORS[label] for label in MaskLabel}) == len(MaskLabel)


def test_near_depth_is_yellow_far_is_violet_and_the_background_is_black():
    (background, near, far), viridis_ends = colorize_depth(np.array([[0, 0.5, 0.7]]))[0], [(253, 231, 37), (68, 1, 84)]
    np.testing.assert_allclose([background, near, far], [(0, 0, 0), *viridis_ends], atol=1)
    assert not colorize_depth(np.zeros((2, 2))).any()


def test_normals_in_opencvs_frame_get_the_colours_of_a_normal_map():
    right_up_toward_lens_background = np.array([[(1, 0, 0), (0, -1, 0), (0, 0, -1), (0, 0, 0)]], np.float16)
    expected = [(255, 128, 128), (128, 255, 128), (128, 128, 255), (0, 0, 0)]
    np.testing.assert_array_equal(colorize_normals(right_up_toward_lens_background)[0], expected)


def test_landmark_is_drawn_at_the_center_of_its_enlarged_pixel():
    record = {"points": [[10, 20], [50, 60]], "visible": [True, False], "box": [200, 200, 300, 300]}
    canvas = draw_landmarks(np.zeros((112, 112, 3), np.uint8), record).astype(int)
    is_green, is_red = canvas[..., 1] > canvas[..., 0] + 50, canvas[..., 0] > canvas[..., 1] + 50
    np.testing.assert_allclose(np.argwhere(is_green).mean(axis=0), (81.5, 41.5), atol=0.6)
    np.testing.assert_allclose(np.argwhere(is_red).mean(axis=0), (241.5, 201.5), atol=0.6)
