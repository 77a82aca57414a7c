"""Assign each column its role: label, id, groups, sites or feature."""
