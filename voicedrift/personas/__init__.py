"""Personas, their contracts, and the making of their fingerprints."""
