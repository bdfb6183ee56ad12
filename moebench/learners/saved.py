"""A saved model: model.json and weights.safetensors. Loading runs nothing that is not trusted."""

import hashlib
import inspect
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch

from moebench.core.components import COMPONENT_KEYS, TARGET, path_of
from moebench.core.errors import UserError
from moebench.core.files import write_together
from moebench.data.preprocessing import Preprocessor
from moebench.evaluation.certificates import divergences
from moebench.learners.base import Predictor
from moebench.learners.ensemble import Ensemble
from moebench.learners.kinds import parse_mixture
from moebench.results.record import DamagedFileError, as_json, read_json
from moebench.results.store import MODEL_FILES, ModelFiles

MODEL_FORMAT = 2
_SIGNATURES = (b'"0.gate.', b', "settings": {"')  # of the two files


def files_of(ensemble: Predictor, classes: list[Any]) -> ModelFiles:
    assert isinstance(ensemble, Ensemble), "a rival could be saved only as a pickle"
    tensors = {
        f"{index}.{name}": tensor.clone(
            memory_format=torch.contiguous_format
        )  # weights may be tied
        for index, member in enumerate(ensemble.members)
        for name, tensor in member.state_dict().items()
    }
    if ensemble.bound_rows is not None:
        tensors["bound_rows"] = torch.from_numpy(ensemble.bound_rows)
    weights = safetensors.torch.save(tensors)
    by_expert = {"kls": ensemble.kls, "expert_losses": ensemble.expert_losses}
    description = {
        "settings": ensemble.learner.values(),
        "seed": ensemble.seed,
        "classes": classes,
        "preprocessing": ensemble.preprocessor.to_dict(),
        "member_weights": ensemble.weights.tolist(),
        "certificate": ensemble.certificate,
        "repeats": ensemble.repeats,
        **{name: values.tolist() for name, values in by_expert.items() if values is not None},
        "sha256": hashlib.sha256(weights).hexdigest(),
    }
    contents = weights, as_json(MODEL_FORMAT, description).encode()
    return dict(zip(MODEL_FILES, contents, strict=True))


def save(ensemble: Ensemble, folder: Path, classes: list[Any]) -> None:
    """Replaces an earlier model of ours, and no other file."""
    for name, signature in zip(MODEL_FILES, _SIGNATURES, strict=True):
        path = folder / name
        if os.path.lexists(path) and not (path.is_file() and signature in path.read_bytes()):
            raise UserError(
                f"This would overwrite {path}, which moebench did not write. Move it away, or "
                "choose another folder."
            )
    write_together({folder / name: data for name, data in files_of(ensemble, classes).items()})


def load(folder: Path, trusted: Iterable[Any]) -> tuple[Ensemble, list[Any]]:
    """The ensemble, and its negative and positive class."""
    try:
        saved = read_json(folder / "model.json", MODEL_FORMAT)
        content = (folder / "weights.safetensors").read_bytes()
    except OSError as error:
        raise UserError(f"{folder} holds no saved model: cannot read {error.filename}.") from error
    if hashlib.sha256(content).hexdigest() != saved.get("sha256"):
        raise DamagedFileError(f"{folder / 'weights.safetensors'} is cut short or damaged.")
    learner = parse_mixture(_with_trusted(saved["settings"], list(trusted), folder))
    ensemble = Ensemble(
        learner,
        saved["seed"],
        Preprocessor.from_dict(saved["preprocessing"]),
        saved.get("repeats", "unknown"),
        np.array(saved["member_weights"]),
        *(np.array(saved[name]) if name in saved else None for name in ("kls", "expert_losses")),
        certificate=saved["certificate"],
    )
    tensors = safetensors.torch.load(content)
    if "bound_rows" in tensors:
        ensemble.bound_rows = tensors["bound_rows"].numpy()
    for index, member in enumerate(ensemble.members):
        own = {k.partition(".")[2]: v for k, v in tensors.items() if k.startswith(f"{index}.")}
        if member.linear:
            member.linear.prior = own.get("experts.prior")
        try:
            member.load_state_dict(own)
        except RuntimeError as error:
            cause = " ".join(str(error).split())
            raise UserError(f"The model in {folder} no longer fits its classes. {cause}") from error
    # Format 1 kept no KLs, and none can be had for priors that it did not keep either.
    if "kls" not in saved and learner.preset not in ("certified", "aggregate"):
        ensemble.kls = divergences(ensemble.members[0])
    return ensemble, saved["classes"]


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


def _with_trusted(settings: dict[str, Any], trusted: list[Any], folder: Path) -> dict[str, Any]:
    """The settings with each path replaced by what the caller trusts under that name."""
    classes = {
        each.__name__: each for each in trusted if inspect.isclass(each) or inspect.isfunction(each)
    }
    untrusted = []

    def vouched(path: Any, is_nested: bool) -> Any:
        if path in trusted or not (
            is_nested or "." in str(path)
        ):  # a built-in name imports nothing
            return path
        if found := classes.get(str(path).rpartition(".")[2]):
            return path_of(found) if is_nested else found
        untrusted.append(path)
        return path

    def checked(value: Any, depth: int) -> Any:
        if isinstance(value, dict):
            return {
                key: vouched(item, depth > 0) if key == TARGET else checked(item, depth + 1)
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [checked(item, depth + 1) for item in value]
        return value if depth else vouched(value, False)

    named = {key: checked(settings[key], 0) for key in COMPONENT_KEYS if key in settings}
    if untrusted:
        raise UserError(
            f"The model in {folder} needs code from outside moebench, which loading would run. If "
            f"you trust it, pass the classes or their paths: trusted={untrusted}."
        )
    return settings | named
