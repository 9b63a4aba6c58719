import dataclasses
import json

import numpy as np
import pytest

from nirvis.config.spec import Spec
from nirvis.sampling.shots import parse_shot_record, sample_shot
from tests.support.shapes import make_card_head


def sample_shots(shot_count, identity="a", **overrides):
    spec, head = Spec(**overrides), make_card_head()
    return [sample_shot(spec, identity, index, head, ["one", "two"]) for index in range(shot_count)]


def make_record(shot):
    return json.loads(json.dumps(dataclasses.asdict(shot)))


def test_default_shots_cover_their_ranges():
    shots = sample_shots(1500)
    for name, min_deviation_deg, limit_deg in (("yaw_deg", 15, 45), ("pitch_deg", 7, 25)):
        angles_deg = np.array([getattr(shot.pose, name) for shot in shots])
        assert angles_deg.std() >= min_deviation_deg
        assert -limit_deg <= angles_deg.min() < 2 - limit_deg
        assert limit_deg - 2 < angles_deg.max() <= limit_deg
    rotation_counts, _ = np.histogram([shot.lights.rotation_deg for shot in shots], 6, (0, 360))
    assert rotation_counts.min() > 200
    assert {shot.lights.environment for shot in shots} == {"one", "two"}
    assert len({shot.lights.tint for shot in shots}) == len(shots)


def test_shots_stay_within_custom_ranges():
    for shot in sample_shots(50, pose={"yaw_deg": [10, 20]}, camera={"distance_m": 0.3}, flood={"ratio": [4, 5]}):
        assert 10 <= shot.pose.yaw_deg <= 20
        assert shot.distance_m == pytest.approx(0.3)
        assert 4 <= shot.lights.flood_ratio <= 5


def test_shot_depends_only_on_seed_identity_and_index():
    assert sample_shots(2) == sample_shots(5, pairs=5, quality="reference", identities=3)[:2]
    poses = {shot.pose for shot in (*sample_shots(2), *sample_shots(2, seed=1), *sample_shots(2, identity="b"))}
    assert len(poses) == 6


def test_shot_round_trips_through_its_record():
    record = make_record(sample_shots(1)[0])
    assert make_record(parse_shot_record(record)) == record


def test_ranges_of_the_wavelength_and_the_offset_are_sampled_for_each_shot():
    shots = sample_shots(60, wavelength=[850, 940], flood={"offset_y_mm": [-40, 10]})
    assert {shot.wavelength_nm for shot in shots} == {850, 880, 910, 940}
    offsets_mm = [shot.lights.flood.offset_y_mm for shot in shots]
    assert -40 <= min(offsets_mm) < -35 and 5 < max(offsets_mm) <= 10


def test_frontal_key_lights_its_fraction_of_shots_from_beside_the_lens():
    keys = [shot.lights.key for shot in sample_shots(600, ambient={"key_ratio": 0.5, "frontal_key": 0.25})]
    frontal_keys = [key for key in keys if key.ratio == 2]
    assert {key.ratio for key in keys} == {0.5, 2} and len(frontal_keys) == pytest.approx(150, abs=35)
    assert all(abs(key.azimuth_deg) <= 20 and 0 <= key.elevation_deg <= 25 for key in frontal_keys)
    assert max(abs(key.azimuth_deg) for key in keys) > 75


def test_zero_key_ratio_disables_the_frontal_key():
    assert {shot.lights.key.ratio for shot in sample_shots(50, ambient={"key_ratio": 0, "frontal_key": 1})} == {0}


def test_night_and_sunlight_select_their_maps_and_flood_ratios():
    spec, head = Spec(ambient={"night": 0.5, "sunlight": 0.25}), make_card_head()
    lights = [sample_shot(spec, "a", index, head, ["park.hdr", "office.hdr"]).lights for index in range(200)]
    night, sunlit = ([light for light in lights if light.condition == name] for name in ("night", "sunlight"))
    assert len(night) == pytest.approx(100, abs=20) and len(sunlit) == pytest.approx(50, abs=15)
    assert all(light.environment == "office.hdr" and light.flood_ratio >= 100 for light in night)
    assert all(
        light.environment == "park.hdr" and light.flood_ratio <= 1.5 and light.key.angle_deg < 1 for light in sunlit
    )
