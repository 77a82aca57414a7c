# Add the feature whose addition scores best.
name: forward
