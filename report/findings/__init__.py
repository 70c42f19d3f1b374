"""The findings in words and in a report."""
