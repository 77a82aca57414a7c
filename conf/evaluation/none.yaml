# Only the search, whose score is optimistic.
name: none
