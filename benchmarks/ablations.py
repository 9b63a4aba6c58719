"""The paper's Tables 3 and 4, from a network that was trained on VIS renders only. Prints Markdown tables.

The first stage continues training on that VIS set plus a number of people with NIR-VIS pairs. The second stage adds a
domain loss, on the pairs alone. The tests have another camera, and one has heads from photos of `NIRVIS_SAMPLES`.
Every step stores its result in DIRECTORY, which `benchmarks.experiments` can share, so the same command resumes.
"""

import argparse
import math
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import recognition
from nirvis.heads.head import Array

from .adaptation_data import run_nirvis
from .face_sets import FaceSet, compute_accuracy, read_face_set, read_sample_photos
from .intervals import compute_half_width, format_interval
from .samples import HELD_OUT_HALF, get_sample_path
from .tables import print_table
from .training_runs import PAIR_COUNT, TEST_SEED, link_subset, render_dataset, train_model

VIS_IDENTITY_COUNT = 400
PAIRED_IDENTITY_COUNTS = (0, 10, 40, 200, 400)
TEST_OPTIONS = ("--preset", "door-lock", "--wavelength", 940, "--seed", TEST_SEED)
TEST_TITLES = ("Generated people", "Photo heads", "London")
RECIPE_PATH = Path(__file__).with_suffix(".toml")
FIRST_STAGE_OVERRIDES = ["lr=0.004"]
SECOND_STAGE_OVERRIDES = ["lr=0.001", "shots=2", "margin_warmup_steps=0"]
# The weights give the first three losses equal magnitudes, within a factor of two.
DOMAIN_LOSSES = {
    "No domain loss": [],
    "MMD": ["domain_loss=mmd", "domain_weight=46"],
    "PMSE": ["domain_loss=pmse", "domain_weight=8"],
    "ID-MMD": ["domain_loss=id-mmd", "domain_weight=2"],
    "ID-MMD at a fifth of that weight": ["domain_loss=id-mmd", "domain_weight=0.4"],
}


class Ablations:
    """Prepares the data, and trains each run on first use."""

    def __init__(self, directory: Path, epoch_count: int) -> None:
        self._directory, self._epoch_count = directory / "ablations", epoch_count
        self._people = directory / "people"
        identity_count = VIS_IDENTITY_COUNT + max(PAIRED_IDENTITY_COUNTS)
        if not (self._people / f"identities/{identity_count - 1:06}").exists():
            render_dataset(self._people, identity_count, PAIR_COUNT)
        self._vis_set = link_subset(self._people, self._directory / "vis", range(VIS_IDENTITY_COUNT), without="nir")
        self._paired_sets = {
            count: link_subset(
                self._people, self._directory / f"pairs-{count}", range(VIS_IDENTITY_COUNT, VIS_IDENTITY_COUNT + count)
            )
            for count in PAIRED_IDENTITY_COUNTS
            if count
        }
        self._tests = _prepare_tests(directory)
        self.vis_model_path = self._train_model("vis", self._vis_set, [f"epochs={2 * epoch_count}"])

    def train_first_stage(self, identity_count: int, seed: int, *overrides: str) -> Path:
        name = "-".join(["first", str(identity_count), str(seed), *overrides])
        pairs = ("--data", self._paired_sets[identity_count]) if identity_count else ()
        settings = [*FIRST_STAGE_OVERRIDES, f"seed={seed}", f"epochs={self._epoch_count}", *overrides]
        return self._train_model(name, self._vis_set, settings, "--init", self.vis_model_path, *pairs)

    def train_second_stage(self, initial_path: Path, seed: int, *overrides: str) -> Path:
        name, pairs = "-".join(["second", str(seed), *overrides]), self._paired_sets[max(PAIRED_IDENTITY_COUNTS)]
        settings = [*SECOND_STAGE_OVERRIDES, f"seed={seed}", f"epochs={math.ceil(self._epoch_count / 4)}", *overrides]
        return self._train_model(name, pairs, settings, "--init", initial_path)

    def score_model(self, model_path: Path) -> Array:
        """Return the verification rate of each of `TEST_TITLES`, in percent."""
        model = recognition.load_model(model_path)
        embeddings = [[faces.embed_images(model) for faces in test] for test in self._tests]
        return np.array([100 * compute_accuracy(gallery, probes).verification_rate for gallery, probes in embeddings])

    def _train_model(self, name: str, dataset: Path, overrides: list[str], *options: object) -> Path:
        run_directory = self._directory / f"run-{self._epoch_count}-{name}"
        if not (marker_path := run_directory / "finished").exists():
            train_model(run_directory, dataset, overrides, *options, recipe=RECIPE_PATH, thread_count=1)
            marker_path.touch()
        return run_directory / "model.pt"


def _prepare_tests(directory: Path) -> list[tuple[FaceSet, FaceSet]]:
    """Return the gallery and the probes of each of `TEST_TITLES`."""
    london, portraits = read_sample_photos(directory, "london"), directory / "portraits"
    names = np.unique(london.identities).tolist()[HELD_OUT_HALF]
    portraits.mkdir(exist_ok=True)
    for name in names:
        shutil.copy2(get_sample_path(f"london/{name}/neutral_front.jpg"), portraits / f"{name}.jpg")
    people, heads = directory / "door-lock-people", directory / "door-lock-heads"
    render_dataset(people, 200, 3, *TEST_OPTIONS)
    run_nirvis("render", heads, "--photos", portraits, "--pairs", 8, *TEST_OPTIONS)
    london = london.select_identities(names)
    return [
        (read_face_set(people), read_face_set(people, "nir")),
        (london.select_rows(london.shots != "neutral_front"), read_face_set(heads, "nir")),
        (london, london),
    ]


def print_rates(title: str, rates_by_row: dict[str, Array]) -> None:
    """Print the (seeds, tests) rates of each row."""
    print()
    print_table((title, *TEST_TITLES), [(row, *map(format_interval, rates.T)) for row, rates in rates_by_row.items()])


def plot_identity_curve(rates: Array, path: Path) -> None:
    """Plot the (identity counts, seeds, tests) `rates`."""
    figure = Figure(figsize=(6, 3.4), dpi=110, layout="constrained")
    axes = figure.add_subplot()
    for title, values in zip(TEST_TITLES, rates.transpose(2, 0, 1), strict=True):
        errors = [compute_half_width(row) for row in values] if values.shape[1] > 1 else None
        axes.errorbar(PAIRED_IDENTITY_COUNTS, values.mean(1), errors, marker="o", capsize=3, label=title)
    axes.set_xscale("symlog", linthresh=10, linscale=0.4)
    axes.set_xticks(PAIRED_IDENTITY_COUNTS, list(map(str, PAIRED_IDENTITY_COUNTS)))
    axes.set(xlabel="People with NIR-VIS pairs", ylabel="VR at FAR 1%, %", xlim=(-2, None))
    figure.legend(loc="outside upper center", ncols=len(TEST_TITLES), frameon=False)
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, metavar="DIRECTORY")
    parser.add_argument("--epochs", type=int, default=20, help="epochs of the first stage; the second has a quarter")
    parser.add_argument("--seeds", type=int, default=3, help="number of runs for each row")
    parser.add_argument("--processes", type=int, default=2, help="number of simultaneous runs")
    options = parser.parse_args()
    ablations, max_count = Ablations(options.directory, options.epochs), max(PAIRED_IDENTITY_COUNTS)

    def run_seed(seed: int) -> dict[str, Path]:
        paths = {f"{count} people": ablations.train_first_stage(count, seed) for count in PAIRED_IDENTITY_COUNTS}
        for title, overrides in DOMAIN_LOSSES.items():
            paths[title] = ablations.train_second_stage(paths[f"{max_count} people"], seed, *overrides)
        paths[f"{max_count} people, grey VIS as NIR"] = ablations.train_first_stage(max_count, seed, "spectra=grey")
        return paths

    with ThreadPoolExecutor(options.processes) as executor:
        runs = list(executor.map(run_seed, range(options.seeds)))
    rates = {title: np.array([ablations.score_model(run[title]) for run in runs]) for title in runs[0]}
    first_stage = {"The VIS network": ablations.score_model(ablations.vis_model_path)[None]}
    first_stage |= {title: values for title, values in rates.items() if title not in DOMAIN_LOSSES}
    longer_path = ablations.train_first_stage(max_count, 0, f"epochs={2 * options.epochs}")
    first_stage[f"{max_count} people, twice the epochs"] = ablations.score_model(longer_path)[None]
    print_rates("First stage", first_stage)
    print_rates("Second stage", {title: rates[title] for title in DOMAIN_LOSSES})
    differences = {title: rates[title] - rates["No domain loss"] for title in list(DOMAIN_LOSSES)[1:]}
    print_rates("Gain over no domain loss, for the same seed", differences)
    curve = np.array([rates[f"{count} people"] for count in PAIRED_IDENTITY_COUNTS])
    plot_identity_curve(curve, options.directory / "identities.png")


if __name__ == "__main__":
    main()
