"""Long runs of a farm: chaos, a soak and a benchmark. docs/farm.md gives their results."""
