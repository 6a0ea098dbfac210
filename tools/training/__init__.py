"""Trains the networks on generated scans, and exports them as the weights that the library ships."""
