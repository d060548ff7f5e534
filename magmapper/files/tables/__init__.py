"""Tables of field readings, as labs and other programs save them."""
