"""The Transformer, its weights and its losses. Start reading at `transformer.py`.

Planning imports the layout, freezing, LoRA, quantization and the memory formulas, so those modules
do not import TensorFlow.
"""
