"""From text to a syntax tree: macros, lexer and parser."""
