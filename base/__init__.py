"""What every folder uses: checks of arguments, progress, array types, random streams and outcomes."""
