"""How each kind of tower is fed: the inputs that fit its config, and the tensors for them."""

import math

import torch


def merged(config, grids):
    merge = getattr(config, "spatial_merge_size", 1)
    return {"grid_thw": [[t, h * merge, w * merge] for t, h, w in grids]}


def as_given(config, grids):
    return {"grid_thw": [list(grid) for grid in grids]}


def with_merge_sizes(config, grids):
    merges = [1 + sum(grid) % 3 for grid in grids]
    scaled = [[t, h * m, w * m] for (t, h, w), m in zip(grids, merges, strict=True)]
    return {"grid_thw": scaled, "merge_sizes": merges}


def images(config, grids):
    return {"grid_thw": [[1, h, w] for _, h, w in grids]}


def one_image(config, grids):
    return images(config, grids[:1])


def one_video(config, grids):
    return as_given(config, grids[:1])


def padded_image(config, grids):
    _, rows, columns = grids[0]
    padding = {"padded_length": rows * columns + len(grids)} if len(grids) > 1 else {}
    return one_image(config, grids) | padding


def whole_image(config, grids):
    size = config.image_size
    sides = [size, size] if isinstance(size, int) else size
    return {"grid_thw": [[1, *(side // config.patch_size for side in sides)]]}


def memory(config, grids, key="memory_attention_rope_feat_sizes", latents=0):
    columns, rows = getattr(config, key)
    frames = grids[0][0]
    length = frames * (rows * columns + latents) + len(grids)
    return {"grid_thw": [[frames, rows, columns]]} | (
        {"padded_length": length} if grids[1:] else {}
    )


def queries(config, grids):
    return memory(config, [(1, 1, 1)])


def pooled_memory(config, grids):
    latents = config.perceiver_resampler_num_latents
    return memory(config, grids, "memory_attention_rope_k_sizes", latents)


def masked(config, grids):
    """Some token numbers of the video, if there are several grids."""
    size = math.prod(grids[0]) + 9
    return {"indices": list(range(len(grids), size, 2))} if grids[1:] else one_video(config, grids)


def patches(config, grid_thw, merge_sizes=None):
    grids, side = torch.tensor(grid_thw), config.patch_size
    channels = 3 * getattr(config, "temporal_patch_size", 1)
    pixels = torch.zeros(int(grids.prod(1).sum()), channels * side * side)
    return (pixels, grids) if merge_sizes is None else (pixels, grids, torch.tensor(merge_sizes))


def frames(config, grid_thw):
    """The whole model hands a video to its tower as one image for each frame."""
    return patches(config, [[1, h, w] for t, h, w in grid_thw for _ in range(t)])


def square_patches(config, grid_thw):
    pixels, grids = patches(config, grid_thw)
    return pixels.view(len(pixels), 3, config.patch_size, -1), grids


def merged_patches(config, grid_thw):
    merge = config.spatial_merge_size
    grids = torch.tensor(grid_thw) // torch.tensor([1, merge, merge])
    side = merge * config.patch_size
    return torch.zeros(int(grids.prod(1).sum()), side, side, 3), grids


def embeddings(config, grid_thw):
    grids = torch.tensor(grid_thw)
    return torch.zeros(int(grids.prod(1).sum()), config.hidden_size), None, grids


def picture(config, grid_thw):
    ((_, rows, columns),) = grid_thw
    return (torch.zeros(1, 3, rows * config.patch_size, columns * config.patch_size),)


def pictures(config, grid_thw):
    sizes = torch.tensor(grid_thw)[:, 1:] * config.patch_size
    return torch.zeros(len(sizes), 3, *sizes.amax(0).tolist()), sizes


def picture_pair(config, grid_thw):
    ((_, rows, columns),) = grid_thw
    cell = math.prod(config.stage_stride) * config.q_aggregation_stride
    return (torch.zeros(1, 2, 1, rows * cell, columns * cell),)


def patches_and_ids(config, grid_thw, padded_length=None):
    """The ids are the image processor's: (x, y) row by row, and -1 for padding."""
    ((_, rows, columns),) = grid_thw
    ids = [[x, y] for y in range(rows) for x in range(columns)]
    ids += [[-1, -1]] * ((padded_length or len(ids)) - len(ids))
    return torch.zeros(1, len(ids), 3 * config.patch_size**2), torch.tensor([ids])


def clip(config, grid_thw=None, indices=None):
    frames, rows, columns = grid_thw[0] if grid_thw else (1, 1, max(indices) + 1)
    side = config.patch_size
    video = torch.zeros(1, frames * config.tubelet_size, 3, rows * side, columns * side)
    numbers = torch.tensor([indices or range(frames * rows * columns)])
    return video, [numbers[:, ::2]], [numbers[:, 1::2]]


def features_and_memory(config, grid_thw, padded_length=None, latents=0):
    frames, rows, columns = grid_thw[0]
    tokens = frames * (rows * columns + latents)
    size = math.prod(config.memory_attention_rope_feat_sizes)
    features = torch.zeros(size, 1, config.memory_attention_hidden_size)
    keys = torch.zeros(padded_length or tokens, 1, 64)
    return features, keys, None, keys, len(keys) - tokens


def features_and_pooled_memory(config, grid_thw, padded_length=None):
    latents = config.perceiver_resampler_num_latents
    return *features_and_memory(config, grid_thw, padded_length, latents), grid_thw[0][0]


def features(config, grid_thw):
    return features_and_pooled_memory(config, **pooled_memory(config, [(1, 1, 1)]))
