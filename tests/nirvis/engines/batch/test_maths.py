"""Property tests of the batch engine's sampling patterns and optics."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nirvis.engines.batch.bsdf import compute_fresnel, compute_ior
from nirvis.engines.batch.compositing import compute_scatter_taps
from nirvis.engines.batch.tracing import compute_sample_offsets


@given(st.floats(0.01, 1), st.floats(0.01, 1))
def test_fresnel_equals_the_mean_of_both_polarizations(specular, cosine):
    ior = compute_ior(np.sqrt(specular))
    refracted = np.sqrt(1 - (1 - cosine**2) / ior**2)
    amplitudes = [(a - ior * b) / (a + ior * b) for a, b in ((cosine, refracted), (refracted, cosine))]
    assert compute_fresnel(cosine, ior, np.sqrt) == pytest.approx(np.mean(np.square(amplitudes)), rel=1e-5)
    assert compute_fresnel(1.0, ior, np.sqrt) == pytest.approx(0.08 * specular)


@pytest.mark.parametrize("sample_count", [1, 2, 4, 16])
def test_each_row_and_column_of_a_pixel_has_one_sample(sample_count):
    strata = np.floor((compute_sample_offsets(sample_count) + 0.5) * sample_count)
    assert np.sort(strata, axis=0).T.tolist() == [list(range(sample_count))] * 2


@given(st.floats(700, 1000), st.floats(0.03, 0.7))
def test_scatter_taps_cover_the_profile_and_nir_travels_furthest(wavelength_nm, red_albedo):
    taps = compute_scatter_taps(wavelength_nm, red_albedo * np.array([1, 0.7, 0.5]))
    radii, weights = taps[:, 2], taps[:, 4:]
    np.testing.assert_allclose(weights.sum(axis=0), 1, atol=0.01)
    red, green, blue, nir = radii @ weights
    assert nir > red > green > blue
