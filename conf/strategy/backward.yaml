# Remove the feature whose removal scores best.
name: backward
