"""What the transformers and diffusers patches share."""
