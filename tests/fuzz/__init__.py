"""The fuzzers' seeds."""
