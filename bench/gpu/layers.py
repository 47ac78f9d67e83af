"""The shapes of GEMMs in public language models."""

# (N, K) of a layer's weights.
LAYERS = {
    "llama-8b qkv": (6144, 4096),
    "llama-8b gate+up": (28672, 4096),
    "llama-8b down": (4096, 14336),
    "llama-70b out": (8192, 8192),
    "qwen-7b qkv": (4608, 3584),
    "qwen-7b down": (3584, 18944),
    "qwen-1.5b gate+up": (17920, 1536),
    "deepseek-v3 q": (24576, 1536),
    "deepseek-v3 kv+q": (2112, 7168),
    "deepseek-v3 expert": (7168, 2048),
}
TOKENS = (1, 3, 8, 16, 24, 48, 64, 128, 200, 256, 512, 1024, 2048, 4096, 8192)


def layer_shapes() -> list[tuple[str, int, int, int]]:
    """Each layer at three counts of tokens: few, some and many."""
    return [
        (name, TOKENS[5 * part + (i + 2 * part) % 5], n, k)
        for i, (name, (n, k)) in enumerate(LAYERS.items())
        for part in range(3)
    ]
