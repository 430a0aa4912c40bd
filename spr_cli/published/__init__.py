"""The γ path, SPR and Knockoffs-SPR, by Wang and co-authors."""
