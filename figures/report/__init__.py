"""The HTML page of a folder, and the sections that several reports share."""
