"""Sparse tensors and segment reductions, step by step."""
