"""What `voicedrift serve` answers: the HTTP API and the dashboard."""
