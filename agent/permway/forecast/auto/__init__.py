"""The default model: screen the passes, then average growth laws whose priors the line teaches."""
