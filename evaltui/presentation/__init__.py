"""What the dashboard and the reports show, as plain data: words, marks, and the trees of traces and diffs."""
