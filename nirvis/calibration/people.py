"""Generated people, each rendered once in NIR."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from nirvis.config.spec import Spec
from nirvis.engines import PreparedHead, PreparedShot, RenderEngine, prepare_head, prepare_shot
from nirvis.heads.head import Array
from nirvis.heads.sources import ProceduralSource
from nirvis.optics.environments import EnvironmentLibrary
from nirvis.pipeline.renderer import capture_image
from nirvis.sampling.shots import Shot, sample_shot


@dataclass(frozen=True, eq=False)
class LinearRender:
    """An engine's NIR image, before the sensor."""

    head: PreparedHead
    shot: PreparedShot
    image: Array

    def capture_crop(self) -> Array:
        return capture_image(self.image, self.head, self.shot, "nir")

    def replace_sensor(self, **parameters: Any) -> Self:
        """Return a copy whose `SensorParameters` have these values."""
        shot = self.shot.shot
        captures = shot.captures.copy()
        captures["nir"] = replace(captures["nir"], **parameters)
        return replace(self, shot=replace(self.shot, shot=replace(shot, captures=captures)))


class PeopleSample:
    """The people `names` of the population in `spec`. `report_step` is called after each use of the engine."""

    def __init__(
        self,
        spec: Spec,
        names: Sequence[str],
        engine: RenderEngine,
        environments: EnvironmentLibrary,
        report_step: Callable[[], None],
    ) -> None:
        self.names = names
        self._engine, self._environments, self._report_step = engine, environments, report_step
        self._heads = []
        for name in names:
            self._heads.append(prepare_head(ProceduralSource(spec).load_head(name), spec))
            report_step()

    def sample_shot(self, person_index: int, spec: Spec) -> Shot:
        return sample_shot(spec, self.names[person_index], 0, self._heads[person_index].head, self._environments.names)

    def render_shots(self, person_index: int, spec: Spec, shots: Sequence[Shot]) -> list[LinearRender]:
        head = self._heads[person_index].replace_spec(spec)
        renders = render_nir_shots(head, shots, self._engine, self._environments)
        self._report_step()
        return renders

    def render_people(self, specs: Sequence[Spec]) -> list[LinearRender]:
        """Return a random shot of each person, sampled from the spec with the same index."""
        return [self.render_shots(index, spec, [self.sample_shot(index, spec)])[0] for index, spec in enumerate(specs)]


def render_nir_shots(
    head: PreparedHead, shots: Sequence[Shot], engine: RenderEngine, environments: EnvironmentLibrary
) -> list[LinearRender]:
    """Render the NIR images of `shots` as one batch."""
    prepared_shots = [prepare_shot(head, shot, environments, ("nir",)) for shot in shots]
    pairs = engine.render_shots(head, prepared_shots, environments)
    return [LinearRender(head, shot, pair["nir"]) for shot, pair in zip(prepared_shots, pairs, strict=True)]


def capture_crops(renders: Sequence[LinearRender]) -> Array:
    """Return the (N, H, W) images that a dataset would store."""
    return np.array([render.capture_crop() for render in renders])
