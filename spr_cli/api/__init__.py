"""One function and one result for each command. `spr_cli` exports them, and the command line is made from them."""
