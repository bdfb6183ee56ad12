# A regression: diabetes a year on, 442 rows, 10 features. Ships with scikit-learn.
source: diabetes_progression
