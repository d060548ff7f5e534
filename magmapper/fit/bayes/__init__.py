"""The Bayesian fit of field and instrument together. docs/methods.md explains the model."""
