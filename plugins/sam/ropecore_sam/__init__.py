"""Segment Anything and EdgeTAM: SAM 3's backbone, and the video trackers' memory attention."""
