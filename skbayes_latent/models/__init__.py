"""The maths of each model, as array functions and emcee moves."""
