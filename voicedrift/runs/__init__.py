"""Rescoring a log or stored traffic, chunk by chunk."""
