"""StepFun's Step models."""
