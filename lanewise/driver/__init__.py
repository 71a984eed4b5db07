"""From files, text and live functions to kernels that can be compiled."""
