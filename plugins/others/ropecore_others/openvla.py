"""OpenVLA."""

from ropecore import Names, Wrapper

openvla = Wrapper(language_model="llama", fixed=True)

NAMES = Names(openvla, "openvla OpenVLAForActionPrediction", verified="run")
