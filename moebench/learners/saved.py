"""A saved model: model.json and weights.safetensors. Loading runs nothing that is not trusted."""

import hashlib
import json
import os
import warnings
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch

from moebench.core.components import COMPONENT_KEYS, TARGET, path_of, targets_in
from moebench.core.errors import UserError
from moebench.core.files import write_together
from moebench.core.strictness import with_caveat
from moebench.data.preprocessing import Preprocessor
from moebench.evaluation.certificates import divergences
from moebench.learners.mixture_predictor import MixturePredictor
from moebench.learners.predictor import Predictor
from moebench.results.record import DamagedFileError, as_checked_json, read_checked_json
from moebench.results.run_files import MODEL_FILES, Files, files_digest, recorded_digest
from moebench.settings.learner import LearnerSettings
from moebench.tasks.regression import Regression

MODEL_FORMAT = 3
_FIRST_CHECKED = 3
_ALTERED = "Its model.json was altered after moebench wrote it."
_OLD = (
    "An earlier moebench saved this model. It let repeated rows and identifiers pass, and kept no "
    "checksum. Fit the model again."
)
_EDITED = (
    "The model's classes, their files or their libraries are not known to be as they were when it "
    "was saved."
)


class UntrustedError(UserError):
    def __init__(self, folder: Path, paths: list[str]) -> None:
        super().__init__(folder, paths)
        self.paths = paths
        self.cause = (
            f"The model in {folder} needs code from outside moebench, which loading would run."
        )

    def __str__(self) -> str:
        return f"{self.cause} If you trust it, pass that code or its paths: trusted={self.paths}."


def files_of(predictor: Predictor, classes: list[Any]) -> Files:
    assert isinstance(predictor, MixturePredictor), "a rival could be saved only as a pickle"
    # Copies, since safetensors refuses weights that are tied.
    tensors = {
        f"{index}.{name}": tensor.clone(memory_format=torch.contiguous_format)
        for index, member in enumerate(predictor.members)
        for name, tensor in member.state_dict().items()
    }
    if predictor.bound_rows is not None:
        tensors["bound_rows"] = torch.from_numpy(predictor.bound_rows)
    weights = safetensors.torch.save(tensors)
    by_expert = {"kls": predictor.kls, "expert_losses": predictor.expert_losses}
    description = {
        "settings": predictor.learner.values(),
        "seed": predictor.seed,
        "classes": classes,
        **({"target": asdict(predictor.task)} if predictor.task.is_regression else {}),
        **({"image": predictor.learner.image} if predictor.learner.image else {}),
        "preprocessing": predictor.preprocessor.to_dict(),
        "member_weights": predictor.weights.tolist(),
        "certificate": predictor.certificate,
        "repeats": predictor.repeats,
        "sources": _sources(predictor),
        **{name: values.tolist() for name, values in by_expert.items() if values is not None},
        "sha256": hashlib.sha256(weights).hexdigest(),
    }
    contents = weights, as_checked_json(MODEL_FORMAT, description).encode()
    return dict(zip(MODEL_FILES, contents, strict=True))


def save(predictor: MixturePredictor, folder: Path, classes: list[Any]) -> None:
    """Replaces an earlier model of ours, unless it was edited, and no other file."""
    if foreign := _foreign_files(folder):
        raise UserError(
            f"This would overwrite {' and '.join(map(str, foreign))}, which moebench did not "
            "write, or which someone has edited. Move it away, or choose another folder."
        )
    write_together({folder / name: data for name, data in files_of(predictor, classes).items()})


def _foreign_files(folder: Path) -> list[Path]:
    weights, description = paths = [folder / name for name in MODEL_FILES]
    present = [path for path in paths if os.path.lexists(path)]
    try:
        version, saved, is_intact = read_checked_json(description, MODEL_FORMAT)
    except (OSError, DamagedFileError):
        return present
    files = {path.name: path.read_bytes() for path in present if path.is_file()}
    text = files[description.name]
    if version < _FIRST_CHECKED and is_intact is None:  # only a run's record can show an edit
        run = folder.resolve()
        recorded = recorded_digest(run.parent.parent, run.name, "model")
        is_intact = "sha256" in saved and recorded in (None, files_digest(files))
    is_ours = {
        description: is_intact and text.decode() == json.dumps(json.loads(text)) + "\n",
        weights: hashlib.sha256(files.get(weights.name, b"")).hexdigest() == saved.get("sha256"),
    }
    return [path for path in present if path.is_symlink() or not is_ours[path]]


def load(folder: Path, trusted: Iterable[Any]) -> tuple[MixturePredictor, list[Any]]:
    """The predictor, and its classes in the order of its answers. A regression has none."""
    try:
        version, saved, is_intact = read_checked_json(folder / "model.json", MODEL_FORMAT)
        content = (folder / "weights.safetensors").read_bytes()
    except OSError as error:
        raise UserError(f"{folder} holds no saved model: cannot read {error.filename}.") from error
    if hashlib.sha256(content).hexdigest() != saved.get("sha256"):
        raise DamagedFileError(f"{folder / 'weights.safetensors'} is cut short or damaged.")
    settings, target = _with_trusted(saved["settings"], list(trusted), folder), saved.get("target")
    learner = LearnerSettings.parse(settings, is_regression=bool(target))
    learner = learner.for_data(len(saved["classes"]), tuple(saved.get("image", ())))
    if target:
        given = target["given_range"] and tuple(target["given_range"])
        learner = replace(learner, task=Regression(**target | {"given_range": given}))
    predictor = MixturePredictor(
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
        predictor.bound_rows = tensors["bound_rows"].numpy()
    for index, member in enumerate(predictor.members):
        own = {k.partition(".")[2]: v for k, v in tensors.items() if k.startswith(f"{index}.")}
        if member.linear:
            member.linear.prior = own.get("experts.prior")
        try:
            member.load_state_dict(own)
        except RuntimeError as error:
            cause = " ".join(str(error).split())
            raise UserError(f"The model in {folder} no longer fits its classes. {cause}") from error
    is_old = version < _FIRST_CHECKED and is_intact is None
    if is_old and predictor.certificate.get("bounds_strict"):
        predictor.certificate = with_caveat(predictor.certificate, _OLD)
    elif not is_old and (not is_intact or saved["sources"] != _sources(predictor)):
        caveat = _EDITED if is_intact else _ALTERED
        warnings.warn(f"{folder}: {caveat}", stacklevel=3)
        predictor.certificate = with_caveat(predictor.certificate, caveat) | {
            "bounds_strict": False
        }
    # Format 1 kept no KLs, and none can be had for priors that it did not keep either.
    if "kls" not in saved and learner.model.kind not in ("certified", "aggregate"):
        predictor.kls = divergences(predictor.members[0])
    return predictor, saved["classes"]


def is_regression(folder: Path) -> bool:
    return bool(read_checked_json(folder / "model.json", MODEL_FORMAT)[1].get("target"))


def _sources(predictor: MixturePredictor) -> list[str]:
    """Without their paths, since a class may move to another module, and a file with it."""
    parts = predictor.learner.components
    return sorted(found for part in parts for found in part.sources().values())


def _with_trusted(settings: dict[str, Any], trusted: list[Any], folder: Path) -> dict[str, Any]:
    """The settings with each component's path replaced by the trusted class of that name."""
    classes = {each.__name__: each for each in trusted if hasattr(each, "__name__")}
    paths = [each if isinstance(each, str) else path_of(each) for each in trusted]
    settings, untrusted = dict(settings), []
    for key in settings.keys() & set(COMPONENT_KEYS):
        value = settings[key]
        arguments = dict(value) if isinstance(value, dict) else {TARGET: value}
        path = str(arguments.pop(TARGET, None))
        untrusted += [nested for nested in targets_in(arguments) if nested not in paths]
        if "." not in path:  # a built-in name imports nothing
            continue
        if found := classes.get(path.rpartition(".")[2]):
            settings[key] = {TARGET: found, **arguments}
        elif path not in paths:
            untrusted.append(path)
    if untrusted:
        raise UntrustedError(folder, sorted(set(untrusted)))
    return settings
