"""SmolLM3 and SmolVLM. The earlier SmolLMs are Llamas."""
