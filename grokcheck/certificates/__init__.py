"""Proofs that a two-layer network is right on every input. docs/certificates.md gives the arguments."""
