"""Run folders → the report, with its figures and tables."""
