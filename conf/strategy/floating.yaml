# Backward elimination that adds a feature back if that beats the best subset of its size.
name: floating
