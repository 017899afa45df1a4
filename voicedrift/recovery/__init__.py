"""Rewriting a drifted reply, and deciding whether the rewrite may ship."""
