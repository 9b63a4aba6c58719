import dataclasses

import numpy as np
import pytest

from nirvis.config.spec import Spec
from nirvis.engines import prepare_head
from nirvis.heads.head import MaterialTextures
from nirvis.sampling.appearance import Appearance
from tests.support.shapes import make_card_head


@pytest.mark.parametrize(("quality", "expected_size"), [("standard", 352), ("reference", 1024)])
def test_textures_are_downsampled_except_at_reference_quality(quality, expected_size):
    # The 400 mm card spans 224 pixels of 200/112 mm, so it needs 336 texels, rounded up to a multiple of 32.
    card = make_card_head(MaterialTextures(np.zeros((1024, 1024, 3), np.float32)))
    head = prepare_head(dataclasses.replace(card, attributes={"age": 30}), Spec(quality=quality)).head
    assert head.parts[0].textures.diffuse.shape == (expected_size, expected_size, 3)
    assert head.attributes == {"age": 30}


@pytest.mark.parametrize(
    ("overrides", "is_reused"),
    [({"seed": 1}, True), ({"transform": {"light": False}}, True), ({"wavelength": 940}, False)],
)
def test_nir_textures_are_recomputed_only_if_the_spec_changes_them(overrides, is_reused):
    prepared_head = prepare_head(make_card_head(), Spec())
    (part,) = prepared_head.head.parts
    textures = prepared_head.get_nir_textures(part)
    assert (prepared_head.replace_spec(Spec(**overrides)).get_nir_textures(part) is textures) == is_reused
    assert prepared_head.get_nir_textures(part) is textures


@pytest.mark.parametrize(
    ("overrides", "expected_nir_gain"),
    [({}, 0.9), ({"nir_model": "paper"}, 0.5), ({"transform": {"diffuse": False}}, 0.2126 * 0.5)],
)
def test_nir_tint_follows_the_nir_model(overrides, expected_nir_gain):
    prepared_head, appearance = (
        prepare_head(make_card_head(), Spec(**overrides)),
        Appearance(tints={"card": (0.5, 0, 0, 0.9)}),
    )
    assert prepared_head.get_tint(prepared_head.head.parts[0], appearance) == pytest.approx(
        (0.5, 0, 0, expected_nir_gain)
    )


@pytest.mark.parametrize(("size", "expected_vis_weight"), [(166, 0), (167, 0.5)])
def test_vis_scatters_only_if_a_pixel_resolves_it(size, expected_vis_weight):
    prepared_head = prepare_head(make_card_head(), Spec(size=size))
    assert prepared_head.get_subsurface_weight("vis") == expected_vis_weight
    assert prepared_head.get_subsurface_weight("nir") == 0.5
