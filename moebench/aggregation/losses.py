"""The two strongly convex losses, with what the solver and Theorem A need to know of each."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

Floats = NDArray[np.float64]


class Squared:
    def value(self, y: Floats, f: Floats) -> Floats:
        residual = f - y
        return np.square(residual, out=residual)

    def slope(self, y: Floats, f: Floats) -> Floats:
        """The derivative in f."""
        return 2 * (f - y)

    def curvature(self, f: Floats) -> Floats:
        """The second derivative in f."""
        return np.full_like(f, 2)

    def constants(self, bound: float) -> tuple[float, float]:
        """On [−b, b]: the Lipschitz constant C_b and the modulus of strong convexity C_ℓ."""
        return 4 * bound, 2

    def temperature(self, bound: float) -> float:
        """The least T at which exp(−loss / T) is concave on [−b, b]."""
        return 8 * bound * bound


class Logistic:
    def value(self, y: Floats, f: Floats) -> Floats:
        return np.maximum(-y * f, 0) + np.log1p(np.exp(-np.abs(f)))

    def slope(self, y: Floats, f: Floats) -> Floats:
        return -y * expit(-y * f)

    def curvature(self, f: Floats) -> Floats:
        tail = expit(-np.abs(f))
        return tail * (1 - tail)

    def constants(self, bound: float) -> tuple[float, float]:
        return float(expit(bound)), float(expit(bound) * expit(-bound))

    def temperature(self, bound: float) -> float:
        return math.exp(min(bound, 700))


Loss = Squared | Logistic
LOSSES: dict[str, Loss] = {"squared": Squared(), "logistic": Logistic()}
