"""Numbers as pages show them."""


def percent(share: float | None) -> str:
    """A small share that is not zero never reads as zero."""
    if share is None:
        return "–"
    if 0 < share < 0.001:
        return "<0.1%"
    return f"{share:.0%}" if share in (0, 1) else f"{min(share, 0.999):.1%}"
