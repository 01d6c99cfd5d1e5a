"""Limits far above real use. They turn an absurd input into a quick refusal."""

MAX_CONFIG_BYTES = 16 * 2**20
MAX_CONFIG_VALUES = 2**20
MAX_SECTIONS = 2**17
MAX_UNREAD_KEYS = 5000
MAX_NESTING = 32
# The characters in the path of a section, such as "text_config.rope_scaling".
MAX_PATH = 512
MAX_HEAD_DIM = 65_536
MAX_LAYERS = 10_000
MAX_NAMES = 16
# What one `load` may build.
MAX_SPECS = 1024
MAX_PAIRS = 2**19
MAX_AXES = 1024
# Larger integers are not exact in float64, in which angles are computed.
MAX_INTEGER = 2**53
# The tokens of one call. A minute of 720p video has 10**6.
MAX_TOKENS = 2**24
# Those of one `axial_positions` call, whose windows take several arrays of that length.
MAX_AXIAL_TOKENS = 2**23
# The images, videos and clips of one prompt, and the grids of one `axial_positions` call.
MAX_ITEMS = 2**18
MAX_GRIDS = 2**15
# The rows of one batch, and its packed documents.
MAX_DOCUMENTS = 2**16
