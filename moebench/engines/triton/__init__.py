"""The CUDA engine: whole epochs of the paper's protocol in one Triton kernel."""
