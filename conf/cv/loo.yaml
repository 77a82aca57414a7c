# Leave one sample out, or one group when there are groups.
name: loo
