"""Plain SGD, an example a step, with the units of a layer in the lanes of a vector."""
