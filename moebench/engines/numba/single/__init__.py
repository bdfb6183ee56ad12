"""Plain SGD, an example a step, with the units of a layer in the lanes of a vector.

Memory traffic limits its speed, since the weights that a step touches exceed the first-level cache.
"""
