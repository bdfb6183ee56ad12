"""Whether `model=moe` finds the regions of rows that four known experts made."""

import numpy as np
from sklearn.metrics import adjusted_rand_score

from moebench import LDPMixtureClassifier

SEEDS = range(100, 120)


def four_regions(seed, rows, noise=0.0):
    """The signs of two features choose one of four linear rules on six others."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 8))
    region, rules = 2 * (x[:, 0] > 0) + (x[:, 1] > 0), random.normal(size=(4, 6))
    margins = (x[:, 2:] * (rules / np.linalg.norm(rules, axis=1, keepdims=True))[region]).sum(1)
    return x, margins + noise * random.normal(size=rows) > 0, region


def recovery(seed, noise=0.0, **changes):
    """The adjusted Rand index of its top expert, on rows that it was not fitted on."""
    x, y, region = four_regions(seed, 5000, noise)
    model = LDPMixtureClassifier(None, preset="moe", experts=4, random_state=seed, **changes)
    model.fit(x[:4000], y[:4000])
    return adjusted_rand_score(region[4000:], model.gate_proba(x[4000:]).argmax(1))


def main():
    print(f"adjusted Rand index, {len(SEEDS)} seeds   median   least   over 0.9")
    cases = {
        "moe": {},
        "train.gate_scale=1": {"gate_scale": 1},
        "moe, noisy labels": {"noise": 0.3},
    }
    for name, changes in cases.items():
        found = np.array([recovery(seed, **changes) for seed in SEEDS])
        print(f"{name:<29}{np.median(found):9.2f}{found.min():8.2f}{(found > 0.9).sum():11}")


if __name__ == "__main__":
    main()
