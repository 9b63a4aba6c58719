"""For the default camera and each preset: the NIR background's median, and the CPU time of a pair."""

import argparse
import time

import numpy as np

from nirvis.config.presets import PRESETS
from nirvis.config.spec import Spec
from nirvis.heads.sources import ProceduralSource
from nirvis.pipeline.renderer import RenderedPair, Renderer

from .tables import print_table

FRAME = {"camera": {"framing": "frame"}}
CASES: dict[str, dict] = {
    "Default": {},
    "`--wavelength 850-940`": {"wavelength": [850, 940]},
    "`--passes depth,normal,landmarks`": {"passes": "depth,normal,landmarks"},
    **{f"`--preset {name}`": {"preset": name} for name in PRESETS},
    "`--frame 640x480`": FRAME,
    "`--preset door-lock --framing frame`": {"preset": "door-lock", **FRAME},
}


def render_people(renderer: Renderer, spec: Spec) -> tuple[list[RenderedPair], float]:
    """Return the pairs of `spec`, and the CPU seconds that they took without generating the heads."""
    source, pairs, seconds = ProceduralSource(spec), list[RenderedPair](), 0.0
    for name in source.list_names():
        head, start = source.load_head(name), time.process_time()
        pairs += renderer.render_pairs(head, spec, name, range(spec.pairs))
        seconds += time.process_time() - start
    return pairs, seconds


def measure_case(renderer: Renderer, spec: Spec) -> list[str]:
    """Return the median over the shots of each NIR background's median, and the CPU time of a pair."""
    if spec.camera.framing == "frame":
        spec = spec.apply_overrides({"pairs": 2})
    pairs, _ = render_people(renderer, spec.apply_overrides({"masks": True}))  # also compiles the kernels
    backgrounds = [pair.images["nir"][pair.mask == 0] for pair in pairs]
    median = np.median([np.median(background) for background in backgrounds if background.size])
    _, seconds = render_people(renderer, spec)
    return [f"{median:.0f}", f"{1000 * seconds / len(pairs):.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--identities", type=int, default=4)
    arguments = parser.parse_args()
    renderer, spec = Renderer("cpu", thread_count=1), Spec(identities=arguments.identities, engine="batch")
    rows = ([name, *measure_case(renderer, spec.apply_overrides(overrides))] for name, overrides in CASES.items())
    print_table(["Options", "NIR background, of 255", "CPU ms per pair"], rows)


if __name__ == "__main__":
    main()
