"""A live reply from acceptance to verdict, and what is noticed across verdicts."""
