import os

# Before anything imports TensorFlow. On AVX-512 it would use oneDNN, which rejects some pools.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
