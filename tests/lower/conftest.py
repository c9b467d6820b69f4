from test_operators import compare

__all__ = ["compare"]
