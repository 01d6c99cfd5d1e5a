"""What torch sees: the operators, their derivatives, and the route that a call takes."""
