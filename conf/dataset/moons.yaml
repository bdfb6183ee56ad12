# Two interleaved half circles in the plane: 1,000 synthetic rows. See docs/tutorial.md.
source: moons
