"""The Lee Perry-Smith scan, which the rendering benchmarks and both peers render."""

from nirvis.config.spec import Spec

from .samples import get_sample_path


def make_scan_spec() -> Spec:
    """Return the default spec, with `heads` set to the scan in `NIRVIS_SAMPLES`."""
    return Spec(heads=str(get_sample_path("heads/lee-perry-smith-obj")))
