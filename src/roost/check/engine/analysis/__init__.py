"""What the rules know about a file: its types, scripts, data flow and possible runs."""
