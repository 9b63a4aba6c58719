import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import nirvis
from nirvis.errors import InputError
from recognition import GeneratedFaceDataset


def test_workers_render_disjoint_people_with_the_images_of_render_pairs():
    spec = nirvis.Spec(size=32, pairs=2, seed=3)
    dataset = GeneratedFaceDataset(spec, start=5, count=3, size=32, transform=torch.neg)
    batches = list(DataLoader(dataset, num_workers=2, multiprocessing_context="fork"))
    assert [batch.label.item() for batch in batches] == [5, 6, 7]
    pairs = nirvis.render_pairs(nirvis.generate_head(seed=3, index=7, spec=spec), spec, device="cpu")
    np.testing.assert_allclose(-255 * batches[2].vis[0].permute(0, 2, 3, 1), pairs.vis, atol=1e-3)
    np.testing.assert_allclose(-255 * batches[2].nir[0, :, 2], pairs.nir, atol=1e-3)


@pytest.mark.parametrize("arguments", [{"start": -1}, {"count": 1.5}, {"channels": 2}, {"device": "tpu"}, {"spec": {}}])
def test_invalid_argument_is_named(arguments):
    with pytest.raises(InputError, match=next(iter(arguments))):
        GeneratedFaceDataset(**arguments)
