"""Readers for datasets, identity directories, shards and benchmarks. Only `dataset` imports PyTorch."""
