source: python
loader: {_target_: mylab.moons, noise: 0.25}
scale: none
