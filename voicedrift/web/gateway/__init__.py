"""An OpenAI-compatible gateway, which puts every reply that passes through under its contract."""
