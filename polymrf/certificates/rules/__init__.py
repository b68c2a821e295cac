"""The rules of a derivation. Each is sound whatever its arguments, so a wrong one only makes the bound worse."""
