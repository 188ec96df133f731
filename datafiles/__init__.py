"""Users' tables, series and sequences, read as people save them."""
