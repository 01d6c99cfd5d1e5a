"""OLMo, OLMoE and Molmo."""
