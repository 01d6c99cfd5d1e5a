"""GLM-5 Next, with vision.

Its class in vLLM inherits GLM-4.1V's position hook, but no layer rotates, so it has one axis.
"""

from ropecore import Names, Wrapper

glm5_next_vl = Wrapper(language_model="glm5_next_text", fixed=True)

NAMES = Names(glm5_next_vl, "glm5_next Glm5NextForConditionalGeneration")
