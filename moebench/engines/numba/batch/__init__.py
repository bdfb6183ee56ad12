"""Batches as matrix products, with the rows of a batch in the lanes of a vector."""
