# Rows from a function of yours: dataset.loader=MODULE.FUNCTION. See docs/extending.md.
source: python
