# Leave-one-out on small tables, and five stratified folds on large ones.
name: auto
