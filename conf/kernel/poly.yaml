# (gamma x.z + coef0)^degree
name: poly
gamma: auto # auto is 1 / (columns in the subset). A list is tuned by each search.
degree: 3
coef0: 1.0
