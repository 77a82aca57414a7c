# The whole search, repeated inside each outer training set.
name: nested
