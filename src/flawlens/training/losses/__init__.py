"""The losses: for heads on a grid of cells, for decoders of queries, and for patches."""
