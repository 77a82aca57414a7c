# Write only the output directory. The other tracking settings are accepted and ignored.
name: none
