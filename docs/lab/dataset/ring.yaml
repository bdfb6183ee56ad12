source: python
loader: {_target_: mylab.ring, noise: 0.25}
scale: none
