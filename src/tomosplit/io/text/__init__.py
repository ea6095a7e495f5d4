"""Tables and lists of text, as people save and type them."""
