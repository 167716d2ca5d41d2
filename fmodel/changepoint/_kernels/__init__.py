"""The compiled searches. Importing any of them loads numba."""
