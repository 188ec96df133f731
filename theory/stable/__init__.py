"""The symmetric α-stable law: its density, its tails and its information measures."""
