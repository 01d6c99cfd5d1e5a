"""ACE-Step."""
