"""Work on finished runs: diff, export and place."""
