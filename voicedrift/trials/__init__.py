"""Trials: a candidate prompt or model, tried against a persona's fingerprint before it ships."""
