"""NVIDIA's assembler and disassembler, behind a cache."""
