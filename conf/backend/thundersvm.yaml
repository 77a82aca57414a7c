# ThunderSVM, from the extra of that name or your own GPU build.
name: thundersvm
