"""The emcee driver, its diagnostics and a walker's layout."""
