# x.z
name: linear
