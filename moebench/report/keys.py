"""Which keys belong to another: a component's arguments, and what only one choice reads."""

_OWNERS = {"model.networks": "model.gate", "train.adam_beta2": "train.optimizer"}
# A regression's ranked gate lacks these. That alone does not make them swept.
NOT_OF_EVERY_GATE = ("model.calibration_share", "train.mean_error", "train.sharpen")


def belongs_to(key: str, owner: str, is_regression: bool) -> bool:
    """True of the owner itself too. In a regression every gate reads `model.networks`."""
    is_owned = _OWNERS.get(key) == owner and not (is_regression and key == "model.networks")
    return is_owned or key == owner or key.startswith(f"{owner}.")


def owners(key: str, among: list[str], is_regression: bool) -> list[str]:
    return [other for other in among if other != key and belongs_to(key, other, is_regression)]
