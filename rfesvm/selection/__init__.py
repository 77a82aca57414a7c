"""The search over feature subsets: strategies, the search loop, history and tuning."""
