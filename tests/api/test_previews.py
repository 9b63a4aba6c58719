"""The limits of a preview."""

import pytest

from api.previews import PreviewDispatcher, PreviewRateError, reduce_spec
from nirvis.config.spec import Spec


def test_cheap_spec_is_previewed_as_it_is():
    spec = Spec(engine="batch", preset="door-lock")
    assert reduce_spec(spec) == (spec, [])


def test_reference_quality_is_reduced_before_the_size():
    spec, reductions = reduce_spec(Spec(engine="cycles", quality="reference"))
    assert (spec.quality, spec.size, reductions) == ("standard", 112, ["standard quality instead of reference"])


@pytest.mark.parametrize("engine", ["batch", "cycles"])
@pytest.mark.parametrize(
    "settings", [{"size": 2048}, {"camera": {"framing": "frame"}, "frame": {"width": 2048, "height": 1536}}]
)
def test_large_images_are_reduced_and_keep_their_aspect_ratio(engine, settings):
    original = Spec(engine=engine, **settings)
    spec, reductions = reduce_spec(original)
    (height, width), (original_height, original_width) = spec.image_shape, original.image_shape
    assert 128 <= width <= 1024
    assert height / width == pytest.approx(original_height / original_width, abs=0.01)
    assert reductions[-1] == f"{width}x{height} px instead of {original_width}x{original_height} px"


def test_request_31_within_a_minute_is_rejected():
    dispatcher = PreviewDispatcher(None)
    for _ in range(30):
        with dispatcher._reserve_worker(["b", "a"]) as worker_id:
            assert worker_id == "a"
    with pytest.raises(PreviewRateError, match="30 previews per minute"), dispatcher._reserve_worker(["a"]):
        pass
