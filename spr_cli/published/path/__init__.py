"""The γ path of Scalable Penalized Regression: the λ at which each row stops fitting its label."""
