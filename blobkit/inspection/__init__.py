"""Looking into a blob: summaries, differences, extraction and pages."""
