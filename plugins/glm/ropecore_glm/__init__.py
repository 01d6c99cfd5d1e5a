"""ChatGLM, GLM-4, GLM-4.5, GLM-5 and GLM-ASR."""
