"""dots3-note's tower: patches in merge blocks, at the same positions in every frame."""

from ropecore import Attention, Config, Names, VisionTower


class Dots3Tower(VisionTower):
    def section(self, config: Config) -> Config:
        tower = super().section(config)
        # The original keys win: beside embed_dim, hidden_size is not the tower's width.
        for original, key in (("embed_dim", "hidden_size"), ("num_heads", "num_attention_heads")):
            if size := tower.integer(original, default=None):
                tower = tower.with_values(**{key: size})
        return tower


tower = Dots3Tower(
    hidden_size=1536, heads=24, layers=42, merge=2, attention=Attention(norm="rms", eps=1e-5)
)

NAMES = Names(
    tower,
    "dots3_note.vision Dots3NoteForCausalLM.vision Dots3NoteForConditionalGeneration.vision",
    "Dots3NoteModel.vision dots3_note_vision_encoder",
    verified="run",
)
