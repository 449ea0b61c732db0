"""The area-optimized core: weights in RAM, and a few adders that all neurons share."""
