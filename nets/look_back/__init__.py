"""`nets.lookback`: how much history the data reward, and what a trained net misses."""
