"""From a syntax tree to resolved code: names, the instruction table, control and data flow."""
