"""The general engine: autograd on the definition, on any device."""
