"""What an operator does across features: keys, purges, metrics, checks and the sweep."""
