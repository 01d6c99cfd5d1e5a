"""SGLang has no kernel that rotates and writes the cache on a CPU."""


def writing_forward(layer, k_factor=1):
    """What SGLang's CUDA kernel does."""

    def forward(positions, q, k, fused_set_kv_buffer_arg=None):
        for x, rotated in zip((q, k), layer.forward_native(positions, q, k), strict=True):
            x.copy_(rotated)
        if store := fused_set_kv_buffer_arg:
            store.k_buffer[store.cache_loc] = k_factor * k
            store.v_buffer[store.cache_loc] = store.value
        return q, k

    return forward
