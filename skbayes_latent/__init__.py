"""scikit-learn estimators for what a data set does not show."""
