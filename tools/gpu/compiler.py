"""Compiles StableHLO files for a card that need not be here. It runs in JAX's environment.

    python -m tools.gpu.compiler CARD BYTES MAJOR MINOR FILE...

It prints one JSON object for each file, and leaves the optimised module beside it.
"""

import json
import os
import sys
import time
from pathlib import Path

os.environ |= {"JAX_PLATFORMS": "cpu", "JAX_SKIP_CUDA_CONSTRAINTS_CHECK": "1"}
# Choosing among kernels takes a card to time them on.
os.environ["XLA_FLAGS"] = (
    f"--xla_gpu_autotune_level=0 --xla_gpu_enable_triton_gemm=false {os.getenv('XLA_FLAGS', '')}"
)

from jax.experimental.topologies import get_topology_desc

from tools.gpu.stablehlo import compiled
from tools.gpu.traffic import kernels

# From NVIDIA's data sheets: multiprocessors, GHz, GB/s, and MiB of L2 cache.
SPEEDS = {
    "gtx1080ti": (28, 1.58, 484, 2.75),
    "gtx1650": (14, 1.67, 128, 1),
    "rtx2060": (30, 1.68, 336, 3),
    "rtx3050": (16, 1.5, 192, 2),
    "rtx3060": (28, 1.78, 360, 3),
    "rtx3090": (82, 1.7, 936, 6),
    "rtx4060": (24, 2.46, 272, 24),
    "rtx4090": (128, 2.52, 1008, 72),
    "rtx5060": (30, 2.5, 448, 32),
    "rtx5070": (48, 2.51, 672, 48),
    "rtx5080": (84, 2.62, 960, 64),
    "rtx5090": (170, 2.41, 1792, 96),
    "v100": (80, 1.53, 900, 6),
    "t4": (40, 1.59, 320, 4),
    "l4": (58, 2.04, 300, 48),
    "a100": (108, 1.41, 1555, 40),
    "h100": (132, 1.98, 3350, 50),
}
# For each multiprocessor: float32 units, threads, KiB of shared memory, and what a block may ask.
GENERATIONS = {
    (6, 1): (128, 2048, 96, 48),
    (7, 0): (64, 2048, 96, 96),
    (7, 5): (64, 1024, 64, 64),
    (8, 0): (64, 2048, 164, 163),
    (8, 6): (128, 1536, 100, 99),
    (8, 9): (128, 1536, 100, 99),
    (9, 0): (128, 2048, 228, 227),
    (12, 0): (128, 1536, 100, 99),
}


def description(card: str, memory: int, major: int, minor: int) -> str:
    cores, clock, bandwidth, cache = SPEEDS[card]
    units, threads, shared, per_block = GENERATIONS[major, minor]
    facts = {
        "core_count": cores,
        "fpus_per_core": units,
        "clock_rate_ghz": clock,
        "device_memory_size": memory,
        "memory_bandwidth": bandwidth * 10**9,
        "l2_cache_size": int(cache * 2**20),
        "threads_per_warp": 32,
        "threads_per_block_limit": 1024,
        "threads_per_core_limit": threads,
        "shared_memory_per_block": 48 * 1024,
        "shared_memory_per_block_optin": per_block * 1024,
        "shared_memory_per_core": shared * 1024,
        "registers_per_core_limit": 2**16,
        "registers_per_block_limit": 2**16,
        "block_dim_limit_x": 2**31 - 1,
        "block_dim_limit_y": 2**16 - 1,
        "block_dim_limit_z": 2**16 - 1,
    }
    return (
        f'platform_name: "CUDA" device_description_str: "{card}" '
        "dnn_version_info { major: 9 minor: 3 } gpu_device_info { "
        f"cuda_compute_capability {{ major: {major} minor: {minor} }} "
        f"{' '.join(f'{key}: {value}' for key, value in facts.items())} }}"
    )


def main(card: str, memory: str, major: str, minor: str, *files: str) -> None:
    target = description(card, int(memory), int(major), int(minor))
    (device,) = get_topology_desc(card, "cuda", target_config=target, topology="1x1x1").devices
    for path in map(Path, files):
        started = time.perf_counter()
        executable = compiled(path.read_text(), device)
        seconds, sizes = time.perf_counter() - started, executable.get_compiled_memory_stats()
        path.with_suffix(".hlo").write_text(module := executable.hlo_modules()[0].to_string())
        found = kernels(module)
        figures = {
            "argument_bytes": sizes.argument_size_in_bytes,
            "temporary_bytes": sizes.temp_size_in_bytes,
            "new_output_bytes": sizes.output_size_in_bytes - sizes.alias_size_in_bytes,
            "moved_bytes": sum(kernel.bytes * kernel.runs for kernel in found),
            "kernels": len(found),
            "compile_seconds": round(seconds, 1),
        }
        print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
