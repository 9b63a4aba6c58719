"""The model that `--init` names."""

from dataclasses import dataclass

from nirvis.io.files import hash_file
from recognition.cli import ModelOptions, load_command_model
from recognition.hub import resolve_model_path
from recognition.models.model import Model


@dataclass(frozen=True)
class InitialModel:
    """A file or an hf:// name, with the options that describe its input."""

    source: str
    options: ModelOptions

    def load_model(self) -> Model:
        """Return a new trainable copy. It has no thresholds, because training changes the scores."""
        model = load_command_model(self.source, self.options, trainable=True)
        model.thresholds = {}
        return model

    def compute_fingerprint(self) -> str:
        """Return the file's hash and the options, which must not change when a run resumes."""
        options = (f"{name}={value}" for name, value in sorted(self.options.items()))
        return " ".join([hash_file(resolve_model_path(self.source)).hex()[:16], *options])
