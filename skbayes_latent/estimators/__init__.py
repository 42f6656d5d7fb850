"""scikit-learn conventions: validate, call a model, store arrays."""
