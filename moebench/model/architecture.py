"""A mixture's parts as the settings name them. Loads no torch until one is built."""

import json
from dataclasses import dataclass
from typing import TYPE_CHECKING

from moebench.core.components import Component
from moebench.core.images import Image
from moebench.settings.parts import BUILT_IN, RAMPS

if TYPE_CHECKING:
    from moebench.model.mixture import Mixture

_IN_KERNELS = {
    *BUILT_IN["model.gate"].values(),
    BUILT_IN["model.network"]["mlp"],
    BUILT_IN["model.network"]["tabular"],
    BUILT_IN["model.expert"]["linear"],
}


@dataclass(frozen=True)
class Architecture:
    gate: Component
    network: Component
    expert: Component
    experts: int
    hidden: int
    classes: int = 2
    image: Image = ()

    @property
    def is_convolutional(self) -> bool:
        return self.network.path == BUILT_IN["model.network"]["conv"]

    @property
    def ramps(self) -> int | None:
        """The most that the network may have; None if it is not the tabular one."""
        if self.network.path != BUILT_IN["model.network"]["tabular"]:
            return None
        given = json.loads(self.network.arguments).get("ramps")
        return given if isinstance(given, int) else RAMPS

    @property
    def weight_vectors(self) -> int:
        """Of all the experts, if they are linear."""
        return self.experts * (1 if self.classes == 2 else self.classes)

    @property
    def components(self) -> tuple[Component, ...]:
        return self.gate, self.network, self.expert

    @property
    def lacking_in_kernels(self) -> list[Component]:
        return [part for part in self.components if part.path not in _IN_KERNELS]

    def build(self, features: int, epsilon: float, seed: int) -> "Mixture":
        from moebench.model.building import built

        return built(self, features, epsilon, seed)
