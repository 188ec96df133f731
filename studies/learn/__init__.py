"""`learnwindow learn`: the learnt windows of several designs, as resumable jobs with a report."""
