"""How workers share work: leases on rows, micro-batches and rate limits."""
