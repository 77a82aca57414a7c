# One data file, read as the `data.` settings say.
{}
