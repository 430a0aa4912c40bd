"""The commands as functions on arrays. `spr_cli` exports the public names."""
