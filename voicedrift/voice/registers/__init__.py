"""Registers: ways of speaking, such as slang, that a sentence shows whatever its subject."""
