"""Simulated cases with a known truth, for the paper and the benchmarks. No fit may import them."""
