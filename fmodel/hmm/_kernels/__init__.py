"""The compiled twins of the plain recursions. Importing this loads numba."""

from fmodel.hmm._kernels._loops import compiled_forward, compiled_forward_backward, compiled_viterbi

__all__ = ["compiled_forward", "compiled_forward_backward", "compiled_viterbi"]
