"""All that imports Hydra: composing a sweep, and its launchers, sweepers and callbacks."""
