"""A fitted mixture with its preprocessing, and the files that keep it."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from scipy import sparse

from moebench.core.errors import UserError
from moebench.core.files import write_together
from moebench.data.preprocessing import Preprocessor
from moebench.evaluation.certificates import divergences
from moebench.evaluation.losses import chance_of_positive
from moebench.learners.settings import Method
from moebench.model.mixture import Mixture, new_mixture
from moebench.results.record import DamagedFileError, as_json, read_json
from moebench.results.store import MODEL_FILES, ModelFiles

MODEL_FORMAT = 2
_SIGNATURES = (b'"0.gate.layer3.weight"', b', "settings": {"')  # of the two files


def as_read_by_pandas(classes: tuple[str, str]) -> list[Any]:
    """Labels from a file are text; a user who compares predictions with them has numbers."""
    if {name.lower() for name in classes} == {"true", "false"}:
        return [name.lower() == "true" for name in classes]
    for kind in (int, float):
        with suppress(ValueError):
            numbers = [kind(name) for name in classes]
            if numbers[0] != numbers[1] and np.isfinite(np.array(numbers, float)).all():
                return numbers
    return list(classes)


@dataclass
class Predictor:
    """Draws a member by `weights`, and lets it answer. All but `model=aggregate` have one."""

    method: Method
    seed: int
    preprocessor: Preprocessor
    members: list[Mixture] = field(default_factory=list)
    weights: np.ndarray = field(default_factory=lambda: np.ones(1))
    certificate: dict[str, Any] = field(default_factory=dict)
    repeats: str = "unknown"  # the user's word on repeated rows
    # With a split bound: the experts' prior means, and the rows that the bound was computed on.
    priors: np.ndarray | None = None
    bound_rows: np.ndarray | None = None

    def features(self, raw: Any) -> sparse.csr_array:
        """The rows as the members see them, in canonical CSR form."""
        rows = sparse.csr_array(self.preprocessor.transform(raw))
        if self.method.model.intercept:
            ones = sparse.csr_array(np.ones((rows.shape[0], 1), np.float32))
            rows = sparse.hstack([rows, ones], format="csr")
        rows.sum_duplicates()
        rows.eliminate_zeros()
        return rows

    def chances(self, rows: sparse.csr_array) -> np.ndarray:
        """p(x), the chance of answering with the positive class."""
        total = np.zeros(rows.shape[0])
        for weight, member in zip(self.weights, self.members, strict=True):
            if weight > 0:
                total += weight * chance_of_positive(member, rows)
        return total.clip(0, 1)

    def add_member(self, epsilon: float) -> Mixture:
        model = self.method.model
        width = self.preprocessor.n_features + model.intercept
        member = new_mixture(model.gate, width, model.experts, model.hidden, epsilon, self.seed)
        self.members.append(member)
        return member

    def files(self, classes: list[Any]) -> ModelFiles:
        tensors = {
            f"{index}.{name}": tensor
            for index, member in enumerate(self.members)
            for name, tensor in member.state_dict().items()
        }
        description = {
            "settings": self.method.values(),
            "seed": self.seed,
            "classes": classes,
            "preprocessing": self.preprocessor.to_dict(),
            "member_weights": self.weights.tolist(),
            "certificate": self.certificate,
            "repeats": self.repeats,
        }
        if self.priors is not None:
            tensors["priors"] = torch.from_numpy(self.priors)
            tensors["bound_rows"] = torch.from_numpy(self.bound_rows)
            description["kls"] = divergences(self.members[0], self.priors).tolist()
        weights = safetensors.torch.save(tensors)
        description["sha256"] = hashlib.sha256(weights).hexdigest()
        contents = weights, as_json(MODEL_FORMAT, description).encode()
        return dict(zip(MODEL_FILES, contents, strict=True))

    def save(self, folder: Path, classes: list[Any]) -> None:
        """Replaces an earlier model of ours, and no other file."""
        for name, signature in zip(MODEL_FILES, _SIGNATURES, strict=True):
            path = folder / name
            if os.path.lexists(path) and not (path.is_file() and signature in path.read_bytes()):
                raise UserError(
                    f"This would overwrite {path}, which moebench did not write. Move it away, or "
                    "choose another folder."
                )
        write_together({folder / name: content for name, content in self.files(classes).items()})

    @classmethod
    def load(cls, folder: Path) -> tuple["Predictor", list[Any]]:
        """The predictor, and its negative and positive class."""
        try:
            saved = read_json(folder / "model.json", MODEL_FORMAT)
            content = (folder / "weights.safetensors").read_bytes()
        except OSError as error:
            raise UserError(
                f"{folder} holds no saved model: cannot read {error.filename}."
            ) from error
        if hashlib.sha256(content).hexdigest() != saved.get("sha256"):
            raise DamagedFileError(f"{folder / 'weights.safetensors'} is cut short or damaged.")
        method = Method.parse(saved["settings"])
        preprocessor = Preprocessor.from_dict(saved["preprocessing"])
        weights = np.array(saved["member_weights"])
        predictor = cls(method, saved["seed"], preprocessor, [], weights, saved["certificate"])
        predictor.repeats = saved.get("repeats", "unknown")
        tensors = safetensors.torch.load(content)
        for index, epsilon in enumerate(method.epsilons):
            member = predictor.add_member(epsilon)
            member.load_state_dict(
                {name: tensors[f"{index}.{name}"] for name in member.state_dict()}
            )
        if "priors" in tensors:  # format 1 kept none
            predictor.priors = tensors["priors"].numpy()
            predictor.bound_rows = tensors["bound_rows"].numpy()
        return predictor, saved["classes"]
