# exp(-gamma |x - z|^2)
name: rbf
