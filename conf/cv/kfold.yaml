# Stratified folds that never split a group.
name: kfold
