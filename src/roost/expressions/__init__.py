"""The `${{ }}` language: syntax, values, functions and evaluation. No I/O."""
