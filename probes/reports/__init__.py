"""Reports: the stored JSON, and the Markdown, HTML and comparison that are made from it."""
