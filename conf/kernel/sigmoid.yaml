# tanh(gamma x.z + coef0)
name: sigmoid
